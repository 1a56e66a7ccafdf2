#!/bin/sh
# Runs in the guest's root directory, on the host, and builds what tests need under /opt/rig.
set -eu
cd /opt/rig
for kernel in /lib/modules/*; do
	cp -r guest/modules building
	make -s -j2 -C "$kernel/build" M=/opt/rig/building modules
	install -D -t "modules/${kernel##*/}" building/*.ko
	rm -r building
done
cc -O2 -I/usr/include/libdrm guest/storm.c -o storm
cc -O2 -I/usr/include/libdrm guest/commit.c -o commit -ldrm
cc -O2 -I/usr/include/libdrm guest/buffers.c -o buffers -ldrm
cc -O2 -Wall -Wextra -Werror -Isource/include guest/crasher.c -o crasher

# flightrec as a user would have it: a wheel, in a virtual environment that has no bcc.
python3 -m venv --without-pip venv
PYTHONPATH=$(echo /usr/share/python-wheels/pip-*.whl) venv/bin/python -m pip install \
	--quiet --no-index --find-links wheels 'flightrec[perfetto]'

# Compiling the probes takes a guest a quarter of a minute.
venv/bin/python -c 'import pathlib, flightrec.ebpf.compiler as c; c.programs(pathlib.Path("probes.json"))'
