"""What a maintainer would otherwise have to ask for, and who hears of the incident."""

import json
import re

import pytest

from flightrec.daemon.capture.announcer import MESSAGE_ID

from ..helpers.vm.machine import wait_for

HOOK = (
    """on_incident = ["/bin/sh", "-c", 'echo "${FLIGHTREC_PROCESS}" $FLIGHTREC_ID > /root/told']"""
)
# The real Mesa, where only this process sees it, as in a Flatpak.
GAME = """
mount -t tmpfs none /mnt; cp /usr/lib/*/libgallium-*.so /mnt
LD_PRELOAD=$(echo /mnt/*.so) exec bash -c '
  printf %s "\\$(id)%n" > /proc/$$/comm; echo hang > /dev/fr_test; read -t 300 <> <(:) || true'
"""


@pytest.mark.kernels("newest")
def test_the_report_has_the_context_and_the_journal_and_the_command_are_told(guest):
    guest.fresh_daemon(HOOK)
    guest.run(
        "mkdir -p /run/modprobe.d; echo options virtio-gpu modeset=1 > /run/modprobe.d/a.conf"
    )

    game = int(guest.run(f"unshare --mount bash <<'END' &> /dev/null & echo $!\n{GAME}END"))

    (incident,) = guest.wait_for_capture()
    guest.run(f"kill {game}")
    report = guest.fetch("flightrec show").decode()
    version = guest.run("dpkg-query -Wf '${Version}' mesa-libgallium")
    # Other tests may have added to the taint.
    taint = int(guest.run("cat /proc/sys/kernel/tainted"))
    for row in (
        rf"Mesa +{re.escape(version)}, as mapped by \$\(id\)%n: libgallium-",
        rf"Taint +\w*OE\w* \({taint:#x}\) .*fr_test\(OE\)",
        "Machine +QEMU Standard PC",
        "BIOS +SeaBIOS ",
        r"Options +virtio-gpu modeset=1 \(/run/modprobe.d/a.conf\)",
        "Connectors +card0-Virtual-1: connected, enabled, DPMS On",
        "Monitors +card0-Virtual-1: RHT 0x1234, QEMU Monitor",
        r"\[ *[-\d.]+\] kernel +notice Linux version ",
        r"\| virtio_gpu: modeset=-1",
        r"\| \t+format=XR24",
        r"== card0-Virtual-1 modes ==\n\n\| 1280x800 ",
        r"\| +command +tgid",
    ):
        assert re.search(f"^{row}", report, re.MULTILINE), row
    assert f"Mesa {version}\n" in guest.run("flightrec show --summary")

    wait_for(lambda: not guest.attempt("test -s /root/told").status, "the command")
    assert guest.run("cat /root/told") == f"$(id)%n {incident['id']}\n"
    lines = guest.run(f"journalctl -o json MESSAGE_ID={MESSAGE_ID} FLIGHTREC_ID={incident['id']}")
    (entry,) = map(json.loads, lines.splitlines())
    assert entry == entry | {
        "FLIGHTREC_KIND": "hang",
        "FLIGHTREC_DRIVER": "amdgpu",
        "FLIGHTREC_SIGNATURE": "amdgpu/hang/gfx-ring-timeout",
        "FLIGHTREC_PROCESS": "$(id)%n",
        "PRIORITY": "3",
    }
    assert guest.run(f"{entry['FLIGHTREC_COMMAND']} | head -1").startswith(
        "flightrec report: GPU hang"
    )
