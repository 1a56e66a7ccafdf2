"""Measures what the initramfs's loader adds to a boot."""

from contextlib import closing

from tests.helpers.vm import packages
from tests.helpers.vm.guest import Guest
from tests.helpers.vm.kernels import KERNELS

# When systemd started, and when it had finished.
TIMES = "UserspaceTimestampMonotonic", "FinishTimestampMonotonic"


def milliseconds(image, arguments):
    with closing(
        Guest("6.12", initrd=image, arguments=arguments, count_instructions=True)
    ) as guest:
        guest.attempt("systemctl is-system-running --wait")
        assert bool(guest.attempt("ls /sys/fs/bpf/flightrec").status) == bool(arguments)
        return [int(guest.run(f"systemctl show -P {name}")) / 1000 for name in TIMES]


def run(figures):
    figures.heading("A boot with the loader, at one instruction a nanosecond (Linux 6.12)")
    image = packages.initramfs(KERNELS["6.12"], "initramfs-tools")
    without, with_it = milliseconds(image, "flightrec.initramfs=off"), milliseconds(image, "")
    for name, off, on in zip(("until the root's systemd", "in all"), without, with_it, strict=True):
        figures.show(name, f"{on / off:.2f} times ({on:,.0f} ms against {off:,.0f})")
