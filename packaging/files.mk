# What every package has beside the wheel. Run it from the top of a copy that packaging/source made.

LIBEXECDIR ?= /usr/libexec
ZSHDIR ?= /usr/share/zsh/site-functions
PUT = install -Dpm644

.PHONY: build install

build:
	PYTHONPATH=. /usr/bin/python3 -B packaging/prebuild.py prebuilt

# This comes after the wheel's installation.
install:
	$(PUT) -t $(DESTDIR)$(LIBEXECDIR)/flightrec prebuilt/*
	cd $(DESTDIR)$(LIBEXECDIR)/flightrec && find . -type f ! -name '*.json' -exec chmod 755 {} +
	cd $(DESTDIR)/usr/lib/python3*/*-packages/flightrec && \
		ln -sr $(abspath $(DESTDIR))$(LIBEXECDIR)/flightrec prebuilt
	$(PUT) -t $(DESTDIR)/usr/lib/systemd/system systemd/*.service systemd/*.target
	$(PUT) -t $(DESTDIR)/usr/lib/systemd/user systemd/user/*
	$(PUT) systemd/flightrec.sysusers $(DESTDIR)/usr/lib/sysusers.d/flightrec.conf
	$(PUT) systemd/flightrec.tmpfiles $(DESTDIR)/usr/lib/tmpfiles.d/flightrec.conf
	$(PUT) -t $(DESTDIR)/usr/include include/*.h
	$(PUT) generated/man $(DESTDIR)/usr/share/man/man1/flightrec.1
	$(PUT) generated/bash $(DESTDIR)/usr/share/bash-completion/completions/flightrec
	$(PUT) generated/zsh $(DESTDIR)$(ZSHDIR)/_flightrec
	$(PUT) generated/fish $(DESTDIR)/usr/share/fish/vendor_completions.d/flightrec.fish
	$(PUT) -t $(DESTDIR)/usr/share/doc/flightrec README.md CHANGELOG.md
	cp -R docs $(DESTDIR)/usr/share/doc/flightrec
