"""The other drivers that QEMU has hardware for, all at once, with dmesg as the oracle."""

import json
from collections import Counter

import pytest

from ..helpers.reports import texts, without_pointers
from ..helpers.vm import payload
from ..helpers.vm.kernels import KERNELS
from .test_messages import debug_lines_of_dmesg

# vmwgfx refuses QEMU's vmware-svga, which has no pitchlock.
DEVICES = ("bochs-display", "qxl", "cirrus-vga")
MODULES = {"6.12": ("bochs", "qxl", "cirrus"), "unstable": ("bochs", "qxl", "cirrus_qemu")}
# On every card at once: list it, set a mode, and flip.
CLIENTS = r"""
for card in /dev/dri/card*; do (
  driver=$(drm_info -j $card | sed -n 's/^      "name": "\(.*\)",$/\1/p' | head -n 1)
  connector=$(modetest -M $driver -c | awk '$3 == "connected" { print $1; exit }')
  sleep 4 | modetest -M $driver -s $connector:640x480 -v &> /dev/null
) & pids+=($!); done
for pid in ${pids[@]}; do wait $pid; done
"""


@pytest.mark.parametrize(
    "kernel",
    [pytest.param(it, marks=pytest.mark.xdist_group(f"drivers on {it}")) for it in MODULES],
)
def test_several_gpus_log_what_dmesg_does_and_make_no_incident(boot, kernel):
    modules = MODULES[kernel]
    not_yet = f"modprobe.blacklist={','.join(modules)}"
    guest = boot(f"drivers on {kernel}", kernel, devices=DEVICES, arguments=not_yet)
    guest.run("""printf 'mask = "all"\nsize = "32M"' > /etc/flightrec.toml""")
    guest.install_wheel()
    # Only unstable's image has the source of vkms, which alone of these has a vblank interrupt.
    if has_vkms := kernel == "unstable":
        guest.unpack(payload.vkms(KERNELS[kernel]))

    def workload():
        # Without `state`, whose dump would take most of the time.
        guest.set_drm_debug("0x3bf")
        guest.run(f"modprobe -a {' '.join(modules)}")
        if has_vkms:
            guest.run("modprobe configfs; insmod /opt/vkms.ko")
        guest.run(f"udevadm settle; {CLIENTS}")
        guest.set_drm_debug(0)

    logged = [line for line in debug_lines_of_dmesg(guest, workload) if "[drm:" in line]
    report = guest.json("dump --no-redact")
    check = guest.attempt("flightrec check --json")

    cards = [gpu["card"] for gpu in report["status"]["gpus"]]
    assert len(cards) == 1 + len(DEVICES) + has_vkms
    recorded = Counter(map(without_pointers, texts(report, "ring")))
    absent = Counter(map(without_pointers, logged)) - recorded
    assert len(logged) > 3000
    assert absent.total() <= report["status"]["losses"]["missed"], absent.most_common(5)
    assert guest.incidents() == []
    assert "Traceback" not in guest.new_journal_lines()
    results = {it["name"]: it["result"] for it in json.loads(check.stdout)["probes"]}
    for name in (f"{part} of {card}" for part in ("messages", "frames") for card in cards):
        assert results[name] == "works", check.stdout
    assert check.status == 0, check.stdout
