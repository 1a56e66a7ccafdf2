"""Measures what the initramfs's loader adds to a boot."""

from contextlib import closing

from tests.helpers.vm import packages
from tests.helpers.vm.guest import Guest
from tests.helpers.vm.kernels import KERNELS


def milliseconds(image, arguments):
    """Return when the root's systemd started. After that, the guest's clock leaps as it waits."""
    with closing(
        Guest("6.12", initrd=image, arguments=arguments, count_instructions=True)
    ) as guest:
        assert bool(guest.attempt("ls /sys/fs/bpf/flightrec").status) == bool(arguments)
        return int(guest.run("systemctl show -P UserspaceTimestampMonotonic")) / 1000


def run(figures):
    figures.heading("A boot with the loader, at one instruction a nanosecond (Linux 6.12)")
    image = packages.initramfs(KERNELS["6.12"], "initramfs-tools")
    # The clock also leaps when the host's disk is slow, so the fastest boot is the true one.
    off, on = (
        min(milliseconds(image, arguments) for _ in range(3))
        for arguments in ("flightrec.initramfs=off", "")
    )
    value = f"{on / off:.2f} times ({on:,.0f} ms against {off:,.0f})"
    figures.show("until the root's systemd", value)
