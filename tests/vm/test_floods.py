"""Too many signals, and too little disk."""

import re

import pytest

from ..helpers.reports import texts
from ..helpers.vm.machine import wait_for
from .test_hangs import KERNEL_DUMPS, dump_of, exported

UNDERRUN = "log i915 {}: [drm] *ERROR* CPU pipe A FIFO underrun"


@pytest.mark.kernels("6.1")
def test_a_thousand_hang_lines_in_ten_seconds_are_one_incident_that_keeps_the_first(guest):
    guest.fresh_daemon('size = "256K"')
    line = f"amdgpu {guest.gpu}: amdgpu: ring gfx_0.0.0 timeout, signaled seq=$n, emitted seq=9999"

    guest.run(
        "echo say before the first > /dev/fr_test\n"
        f'for n in $(seq 1000); do echo "log {line}" > /dev/fr_test\n'
        "  ((n % 100)) || { sleep 0.8; echo burst 700 > /dev/fr_test; }; done"
    )

    wait_for(lambda: '"count": 1000' in guest.run("cat /var/lib/flightrec/*/*/manifest.json"), "it")
    assert len(guest.wait_for_capture()) == 1
    report = guest.fetch("flightrec show").decode()
    assert re.search("^Signal +ring gfx_0.0.0 timeout, signaled seq=1,", report, re.MULTILINE)
    assert re.search("^Count +1,000 times in ", report, re.MULTILINE)
    assert "said before the first" in report


@pytest.mark.kernels("newest")
def test_an_underrun_has_its_messages_and_a_hang_after_it_takes_over(guest):
    guest.fresh_daemon()

    guest.kernel_does("say the watermarks", UNDERRUN.format(guest.gpu))

    # Nothing slow may come between the two, or they would be too far apart for one incident.
    (glitch,) = wait_for(guest.incidents, "the underrun")
    assert (glitch["kind"], glitch["driver"]) == ("display", "i915")

    guest.kernel_does(f"log i915 {guest.gpu}: [drm] GPU HANG: ecode 12:1:85dffffb, in vlc [6001]")

    wait_for(lambda: guest.incidents()[0]["kind"] == "hang", "the hang")
    assert [(i["id"], i["process"]) for i in guest.incidents()] == [(glitch["id"], "vlc")]
    assert any(text.endswith("said the watermarks") for text in texts(guest.json("show"), "ring"))


@pytest.mark.kernels("newest")
def test_on_a_full_or_read_only_disk_the_dump_stays_and_the_hang_is_stored_later(guest):
    with guest.state_on_spare_disk() as state:
        guest.fresh_daemon('size = "256K"')
        guest.attempt(f"fallocate -l 1G {state}/filler || cat /dev/zero >> {state}/filler")

        guest.kernel_does("say on a full disk", "burst 2000", "gpu-dump 5000")
        wait_for(lambda: guest.status()["problems"], "the problem")
        guest.kernel_does("burst 9000")

        refusal = guest.attempt("flightrec trigger help")
        assert refusal.status == 1
        assert re.search("cannot store incidents in .* full.*\n.*give it room", refusal.stderr)
        present = guest.fetch("flightrec dump --all").decode()
        assert "said on a full disk" in present
        assert present.startswith("flightrec report: GPU hang")
        assert present.count("burst 1999 ") == 1, "the ring has moved on, and only its copy has it"
        assert guest.incidents() == []
        assert guest.run(KERNEL_DUMPS)

        guest.run(f"rm {state}/filler")
        (incident,) = guest.wait_for_capture()
        assert exported(guest)["devcoredump-0"] == dump_of(5000)
        assert any("burst 1999 " in text for text in texts(guest.json("show"), "ring"))
        assert guest.status()["problems"] == []

        # As ext4 does after an error.
        guest.run(f"mount -o remount,abort {state}")
        refusal = guest.attempt("flightrec trigger --wait help")
        assert re.search("cannot store incidents in .*: (Read-only|Input/output)", refusal.stderr)
        assert guest.incidents() == [incident]
