"""From the kernel's signs of a hang to a stored incident and its report."""

import base64
import io
import re
import tarfile

import pytest

from ..helpers.devcoredumps import xe_dump
from ..helpers.reports import entries, texts, timeline
from ..helpers.vm.guest import STATE
from ..helpers.vm.machine import wait_for

DUMP_BYTES = 556032
KERNEL_DUMPS = "ls /sys/class/devcoredump | grep devcd || true"


def dump_of(size):
    return bytes(n % 251 for n in range(size))


def exported(guest, incident_id=""):
    with tarfile.open(
        fileobj=io.BytesIO(guest.fetch(f"flightrec export {incident_id} -o -"))
    ) as tar:
        return {member.name.split("/")[1]: tar.extractfile(member).read() for member in tar}


@pytest.mark.kernels("6.12")
@pytest.mark.gate
def test_a_hang_under_weston_is_reported_with_what_led_up_to_it(guest):
    guest.fresh_daemon()
    guest.start_weston()
    guest.wait_for_frames(10)
    weston = guest.main_pid("weston")

    submitter = int(guest.run("printf blender > /proc/$$/comm; echo hang > /dev/fr_test; echo $$"))

    (incident,) = guest.wait_for_capture()
    guest.stop_weston()
    assert guest.json("list") == {"incidents": [incident]}
    assert incident == incident | {
        "kind": "hang",
        "driver": "amdgpu",
        "device": guest.gpu,
        "process": "blender",
        "pid": submitter,
        "signature": "amdgpu/hang/gfx-ring-timeout",
    }
    report = guest.fetch("flightrec dump").decode()
    first_screen = "\n".join(report.splitlines()[:24])
    assert first_screen.startswith("flightrec report: GPU hang on card0 (amdgpu, 1af4:1050)\n")
    for fact in (
        incident["id"],
        "ring gfx_0.0.0 timeout, signaled seq=411, emitted seq=413",
        f"blender, pid {submitter} (named by the kernel; has exited)",
        "recovered by ring reset",
        "devcoredump, 543 KiB, whole",
    ):
        assert fact in first_screen
    before, after = report.split(f">>> {incident['id']} begins <<<")
    assert len(re.findall(rf"ring +{weston} .*drm_atomic_nonblocking_commit", before)) > 5
    assert before.count("running the job that will hang") == 1
    assert after.count("resetting gfx_0.0.0") == 1
    assert "drm_atomic_nonblocking_commit" in after
    lead_up, _, earlier = report.partition("\n== Boot log and earlier events ==")
    report = earlier + lead_up
    since_start = report.rpartition("the daemon started")[2]
    assert not any("drm_atomic" in line for line in timeline(since_start, "kernel"))
    times = [float(time) for time in re.findall(r"^\[ *([\d.]+)\]", report, re.MULTILINE)]
    assert times == sorted(times)
    assert exported(guest)["devcoredump-0"] == dump_of(DUMP_BYTES)


@pytest.mark.kernels("6.1")
def test_things_that_only_look_like_a_hang_are_none(guest):
    guest.fresh_daemon()
    line = f"amdgpu {guest.gpu}: amdgpu: ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=2"

    guest.kernel_does("other-dump 100", f"log 7:{line}", f"say {line}", "uevent HOTPLUG=1")
    guest.run(
        f"echo '<3>{line}' > /dev/kmsg; flightrec mark '{line}'\n"
        "echo change 0e3c1a5e-6f0a-4c58-9c7e-1d2b3a4c5d6e ERROR=1 > /sys/class/drm/card0/uevent"
    )

    # A trigger would join a hang, had there been one.
    guest.run("flightrec trigger nothing happened")
    assert [incident["kind"] for incident in guest.wait_for_capture()] == ["requested"]
    assert guest.run(KERNEL_DUMPS), "another device's dump is left alone"
    assert line in texts(guest.json("show"), "user")


@pytest.mark.kernels("6.1")
def test_a_uevent_is_enough_and_the_crash_that_follows_is_part_of_the_hang(guest):
    guest.fresh_daemon()
    guest.kernel_does("uevent WEDGED=none PID=77 TASK=game")
    (hang,) = guest.wait_for_capture()

    assert guest.run("flightrec trigger compositor crashed").strip() == hang["id"]

    wait_for(lambda: entries(guest.json("show"), "trigger"), "the later aftermath")
    assert guest.incidents() == [hang]
    assert (hang["process"], hang["pid"]) == ("game", 77)
    assert hang["signature"] == "virtio_gpu/hang/wedged"


@pytest.mark.kernels("newest")
def test_a_dump_or_a_log_line_is_enough_and_a_dump_that_breaks_off_is_called_partial(guest):
    guest.fresh_daemon()

    guest.kernel_does(
        "say just before",
        "broken-dump 65536",
        "log [drm:nv_drm_atomic_commit [nvidia_drm]] *ERROR* [nvidia-drm] [GPU ID 0x00000100] "
        "Flip event timeout on head 0",
    )

    by_signature = {incident["signature"]: incident["id"] for incident in guest.wait_for_capture(2)}
    assert set(by_signature) == {"virtio_gpu/hang/devcoredump", "nvidia/display/flip-timeout"}
    assert "said just before" in guest.run(
        f"flightrec show {by_signature['nvidia/display/flip-timeout']}"
    )
    report = guest.run("flightrec show")
    assert "said just before" in report
    assert "devcoredump, 64 KiB, partial" in report
    assert re.search("Missing +part or all of the devcoredump: Input/output error", report)
    assert exported(guest)["devcoredump-0"] == dump_of(65536)


@pytest.mark.kernels("newest")
def test_the_confined_service_explains_a_synthetic_dump_with_the_installed_mesa(guest):
    draw = bytes.fromhex("0500007b 04000000 21000000") + bytes(16)
    dump = xe_dump("7.3", 0x9A49, {0x10000: draw}, 0x10000, acthd=0x10000)
    guest.fresh_daemon()
    guest.run(f"echo {base64.b64encode(dump).decode()} | base64 -d > /run/dump")

    guest.kernel_does("file-dump /run/dump")

    guest.wait_for_capture()
    report = guest.run("flightrec show")
    assert re.search(r"Dump says +Timedout job.*; names game, pid 4242\n", report)
    assert "rcs0 (render) hung in its batch, at 3DPRIMITIVE (0x10000)" in report
    assert "Vertex Count Per Instance: 33" in report


@pytest.mark.kernels("newest")
def test_a_hang_while_the_daemon_is_dead_is_captured_once_it_is_back(guest):
    guest.fresh_daemon()

    guest.run(
        "pid=$(systemctl show -P MainPID flightrec); kill -STOP $pid\n"
        "echo hang > /dev/fr_test; kill -9 $pid"
    )

    (incident,) = guest.wait_for_capture()
    assert incident["signature"] == "amdgpu/hang/gfx-ring-timeout"
    report = guest.json("show")
    assert any("running the job that will hang" in text for text in texts(report, "ring"))
    assert [dump["whole"] for dump in report["incident"]["crash_dumps"]] == [True]


HARMFUL_READS = "/sys/module/fr_test/parameters/harmful_reads"


@pytest.mark.kernels("6.12")
@pytest.mark.gate
@pytest.mark.parametrize("result", ["succeeded!", "failed"])
def test_amdgpus_dump_is_read_only_once_its_reset_has_succeeded(guest, result):
    guest.fresh_daemon()
    guest.run(f"echo 0 > {HARMFUL_READS}")

    guest.kernel_does("begin-reset 100000")
    guest.run(f"until ls {STATE}/incidents/*/user-space.json; do sleep 0.5; done")
    guest.kernel_does(f"end-reset {result}")
    guest.run("systemctl restart flightrec")

    guest.wait_for_capture()
    report = guest.run("flightrec show")
    assert guest.run(f"cat {HARMFUL_READS}") == "0\n"
    if result == "failed":
        assert re.search("Missing +the devcoredump: left unread, .* has not recovered", report)
    else:
        assert exported(guest)["devcoredump-0"] == dump_of(100000)


@pytest.mark.kernels("6.12")
def test_the_failure_that_ends_a_reset_loop_is_in_the_log_and_in_the_ring(guest):
    guest.fresh_daemon()
    amd = f"log 3:amdgpu {guest.gpu}: amdgpu:"
    timeout = "ring {} timeout, signaled seq=1, emitted seq=2"
    for _ in range(10):
        guest.kernel_does(f"{amd} {timeout.format('gfx_0.0.0')}", f"{amd} Ring gfx reset succeeded")
        guest.run("sleep 12")

    guest.kernel_does(
        "say the last", f"{amd} {timeout.format('sdma0')}", f"{amd} GPU reset(9) failed"
    )

    guest.run(
        f"until grep -qs 'reset(9) failed' {STATE}/incidents/*/kernel-log-*; do sleep 1; done", 25
    )
    report = guest.run("flightrec show")
    assert len(guest.incidents()) == 1
    assert any(timeout.format("sdma0") in line for line in timeline(report, "kernel"))
    assert any(line.endswith("said the last") for line in timeline(report, "ring"))


@pytest.mark.kernels("6.12", "newest")
def test_a_job_that_completes_later_shows_that_a_silent_reset_worked(guest):
    guest.fresh_daemon()
    guest.kernel_does(f"log 3:amdgpu {guest.gpu}: amdgpu: ring gfx timeout, signaled seq=1")
    guest.wait_for_capture()
    assert guest.stored()[0].manifest.outcome_state == "unknown"

    guest.kernel_does("job 10")

    wait_for(lambda: guest.stored()[0].manifest.outcome_state == "recovered", "the recovery")
    assert "recovered: a later job completed" in guest.run("flightrec show")
