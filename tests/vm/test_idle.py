"""Two hangs, and minutes of ordinary use between them. Both tests need that wait, and share it."""

import os
import time

import pytest

from ..helpers.reports import entries
from ..helpers.vm.guest import Guest
from ..helpers.vm.machine import wait_for
from .test_hangs import KERNEL_DUMPS, exported

pytestmark = pytest.mark.xdist_group("6.12")

SOAK_SECONDS = int(os.environ.get("FLIGHTREC_SOAK_SECONDS", "100"))
SWITCH_TO = (
    "busctl call org.freedesktop.login1 /org/freedesktop/login1/seat/seat0 "
    "org.freedesktop.login1.Seat SwitchTo u"
)
HAS_MASTER = "awk '$4 == \"y\"' /sys/kernel/debug/dri/0/clients | grep -q ."


@pytest.fixture(scope="module")
def hung(boot):
    guest = boot("6.12", "6.12", Guest.install_wheel)
    guest.fresh_daemon()
    guest.kernel_does(
        "error-state first hang",
        f"log i915 {guest.gpu}: [drm] GPU HANG: ecode 12:4:28fffffd, in vlc [6001]",
        "uevent ERROR=1",
        "uevent RESET=1",
        "uevent ERROR=0",
        "gpu-dump 5000",
    )
    (first,) = guest.wait_for_capture()
    assert (first["driver"], first["process"], first["pid"]) == ("i915", "vlc", 6001)
    assert guest.run("cat /sys/class/drm/card0/error") == "first hang"
    assert guest.run(KERNEL_DUMPS)
    # The release is not forgotten, nor the dump taken again.
    guest.run("systemctl restart flightrec")
    yield guest
    guest.stop_weston()
    assert "Traceback" not in guest.new_journal_lines()


def test_mode_sets_blanking_switching_and_idling_are_no_incident(hung):
    hung.begin_here()
    incidents = hung.incidents()
    hung.start_weston(idle_seconds=8)
    rounds, deadline = 0, time.monotonic() + SOAK_SECONDS

    while time.monotonic() < deadline:
        rounds += 1
        hung.run(
            "until grep -q Off /sys/class/drm/card0-Virtual-1/dpms; do sleep 1; done\n"
            f"sleep 6; {SWITCH_TO} 2; while {HAS_MASTER}; do sleep 0.5; done\n"
            "sleep 1 | modetest -M virtio_gpu -s Virtual-1:800x600\n"
            "cd /sys/class/graphics/fb0; echo 4 > blank; sleep 6; echo 0 > blank\n"
            f"{SWITCH_TO} 7"
        )

    assert hung.incidents() == incidents
    ring = entries(hung.dump(), "ring")
    weston = hung.main_pid("weston")
    hung.stop_weston()
    assert sum(e["pid"] == weston and "Set [NOMODE]" in e["text"] for e in ring) >= rounds
    assert sum("Set [MODE:800x600]" in e["text"] for e in ring) >= rounds


def test_dumps_are_released_after_a_minute_so_that_the_next_hang_is_captured(hung):
    wait_for(lambda: not hung.run(KERNEL_DUMPS), "the devcoredump's release")
    wait_for(lambda: "No error" in hung.run("cat /sys/class/drm/card0/error"), "the release")

    hung.kernel_does("error-state second hang", "uevent ERROR=1")

    first, second = hung.wait_for_capture(2)
    assert exported(hung, first["id"])["i915-error-state-1"] == b"first hang"
    assert exported(hung, second["id"])["i915-error-state-0"] == b"second hang"
