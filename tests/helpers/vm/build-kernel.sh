#!/bin/sh
# Runs in a guest's root directory, on the host. Builds Debian's linux-source with nothing but
# /opt/config turned on, and installs it with a release that ends in $1.
set -eu
tree=/usr/src/linux$1
mkdir -p "$tree"
cd "$tree"
tar -xf /usr/src/linux-source-*.tar.xz --strip-components=1
echo "$1" > localversion
make -s KCONFIG_ALLCONFIG=/opt/config allnoconfig
if grep ^CONFIG /opt/config | grep -vxFf .config; then
	echo "This kernel did not take the settings above." >&2
	exit 1
fi
make -s -j"$(nproc)" bzImage modules
make -s modules_install INSTALL_MOD_STRIP=1
find . -name '*.o' -not -path './scripts/*' -not -path './tools/*' -delete
# Last, because it says that the build is complete.
install -m644 arch/x86/boot/bzImage "/boot/vmlinuz-$(make -s kernelrelease)"
