"""Atomic commits that never complete, or that fail."""

import re

import pytest

from ..helpers.reports import texts, timeline
from ..helpers.vm.machine import wait_for

COMMIT = "/opt/rig/commit"
DRM_COMPLAINTS = "dmesg --level err,warn | grep -iE 'drm|timed out' || true"


@pytest.mark.gate
def test_a_silent_freeze_is_noticed_and_dump_answers_while_debugfs_is_stuck(guest):
    guest.any_daemon()
    assert "silent freezes" not in str(guest.status()["blind_spots"])
    logged = guest.run(DRM_COMPLAINTS)

    committer = int(guest.run(f"{COMMIT} stuck frame &> /dev/null & echo $!"))
    try:
        guest.run(f"until grep -q swap_state /proc/{committer}/stack; do sleep 0.1; done")
        reader = int(guest.run("cat /sys/kernel/debug/dri/0/state &> /dev/null & echo $!"))
        (incident,) = guest.wait_for_capture()
        report = guest.fetch("flightrec dump").decode()
        stuck_readers = guest.run("pgrep -cf '^head .*/state$' || true")
        reader_state = guest.run(f"ps -o stat= -p {reader}")
        assert guest.run(DRM_COMPLAINTS) == logged, "the kernel itself says nothing"
    finally:
        guest.kernel_does("signal-fence")

    assert reader_state.startswith("D")
    assert "card0 state: no answer within 2 s" in report
    assert "card0 state: an earlier read has still not returned" in report
    assert stuck_readers == "1\n"
    assert incident == incident | {
        "kind": "display",
        "device": guest.gpu,
        "process": "commit",
        "pid": committer,
        "signature": "virtio_gpu/display/commit-stalled",
    }
    noticed_after = re.search(
        r"non-blocking atomic commit has not completed for ([\d.]+) s", report
    )
    assert float(noticed_after[1]) >= 5
    fence = r"fence \d+:4711 for plane-0, unsignalled \(stuck_fence_name \[fr_test\]\)"
    assert re.search(f"^Waits on +{fence}$", report, re.MULTILINE)
    stacks = report.partition("== Blocked tasks ==")[2].split("|\n")
    for task, frame in [
        ("kworker", "drm_atomic_helper_wait_for_fences"),
        (f"commit, pid {committer}", "drm_atomic_helper_swap_state"),
        (f"cat, pid {reader}", "drm_state_info"),
    ]:
        assert any(task in stack and frame in stack for stack in stacks), (task, stacks)
    outcome = "recovered: the commit completed"
    wait_for(lambda: outcome in guest.run("cat /var/lib/flightrec/*/*/manifest.json"), outcome)
    afterwards = guest.fetch("flightrec dump").decode()
    assert outcome in "\n".join(afterwards.splitlines()[:20])
    assert "the stalled commit has completed" in afterwards


@pytest.mark.kernels("newest")
def test_a_failed_commit_keeps_the_routine_messages_that_led_up_to_it(guest):
    guest.fresh_daemon('size = "2M"')

    results = guest.run(f"{COMMIT} frames tested refused invalid & echo $!; wait").split("\n")
    guest.kernel_does("routine 80000")

    pid = int(results[0])
    assert results[1:5] == ["frames 0", "tested -22", "refused -22", "invalid -22"]
    report = guest.fetch("flightrec dump").decode()
    ours = [line for line in report.splitlines() if f" {pid} " in line[:34]]
    failures = [number for number, line in enumerate(ours) if "] commit " in line]
    assert len(failures) == 2, "the TEST_ONLY commit is no failure"
    assert ours[failures[0]].endswith("commit: atomic commit failed: EINVAL, Invalid argument")
    # These call sites spoke on every frame, and so are routine.
    lead_up = "\n".join(ours[failures[0] - 10 : failures[0]])
    assert re.search("Allocated atomic state.*(\n.*)+checking.*(\n.*)+FB set but no CRTC", lead_up)
    assert len(ours) == len(set(ours))
    assert report.rindex("routine ring messages before this point") > report.index(ours[-1])
    assert timeline(report, "incident") == []


@pytest.mark.kernels("6.1")
def test_a_commit_that_fails_on_every_frame_does_not_push_out_the_first(guest):
    guest.fresh_daemon('size = "256K"')

    # As many as bring the routine ring just past its end, so that the lead-up wraps.
    guest.kernel_does("routine 11600")
    guest.run(f"{COMMIT} invalid {'refused ' * 50}")
    guest.kernel_does("burst 9000")

    report = guest.dump()
    failures = texts(report, "commit")
    assert len(failures) == 4
    assert "47 more failures followed" in failures[-1]
    numbers = [int(n) for n in re.findall(r"routine (\d+) ", "\n".join(texts(report, "ring")))]
    assert numbers[-400:] == list(range(11_200, 11_600))
    assert 10_600 not in numbers


@pytest.mark.kernels("6.12")
def test_a_freeze_gets_its_outcome_after_a_restart(guest):
    guest.any_daemon()
    guest.run(f"{COMMIT} stuck frame &> /dev/null &")
    try:
        incidents = guest.wait_for_capture()
        guest.run("systemctl restart flightrec")
    finally:
        guest.kernel_does("signal-fence")

    wait_for(lambda: guest.json("show")["incident"]["outcome_state"] == "recovered", "the outcome")
    assert guest.incidents() == incidents


@pytest.mark.kernels("6.12")
def test_a_commit_that_waits_for_an_mst_hub_is_no_freeze(guest):
    guest.any_daemon()
    real = "modprobe drm_display_helper; grep -c 'mst_wait_tx_reply.*drm_display' /proc/kallsyms"
    assert int(guest.run(real)), "the kernel's own function is not inlined"

    took = guest.run(f"echo mst-wait 14 > /dev/fr_test & {COMMIT} stuck frame; echo $SECONDS")

    assert int(took.split()[-1]) >= 12
    assert guest.incidents() == []
