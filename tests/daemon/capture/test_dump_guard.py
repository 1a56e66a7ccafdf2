"""amdgpu's dump is read only while that cannot harm its GPU, and never holds up a capture."""

import os
import time

import pytest
import trio

from flightrec.daemon.capture import dump_guard, kernel_dumps
from flightrec.detect import log_lines
from flightrec.model.system import Gpu

from ...helpers.bare_daemon import captures_end, copies, eventually, run_daemon

AMD, DUMP = "0000:03:00.0", b"the crash dump"
TIMEOUT = "ring gfx_0.0.0 timeout, signaled seq=7, emitted seq=9"
BEGUN, SUCCEEDED, FAILED = "GPU reset begin!", "GPU reset(1) succeeded!", "GPU reset(1) failed"


@pytest.fixture(autouse=True)
def affected_kernel(monkeypatch, tmp_path):
    monkeypatch.setattr(dump_guard, "KALLSYMS", tmp_path / "kallsyms")


@pytest.fixture
def gpu(sysfs):
    device = sysfs.device(AMD, "amdgpu", card="card0")
    (device / "power").mkdir()
    (device / "power/control").write_text("auto\n")
    (device / "power/runtime_status").write_text("active\n")
    return device


@pytest.fixture
def data(sysfs, gpu):
    path = sysfs.devcoredump("devcd1", gpu)
    path.write_bytes(DUMP)
    return path


def log(daemon, *lines):
    for line in lines:
        text = line if line.startswith("NVRM") else f"amdgpu {AMD}: amdgpu: {line}"
        daemon.incidents.report(log_lines.signal_in(text, time.monotonic_ns()))


async def left_unread(store, reason):
    """Waits for an incident that is complete but for its dump."""

    def found():
        complete = (i for i in store.incidents() if i.manifest.is_complete)
        return [i for i in complete if any(reason in text for text in i.manifest.missing)]

    (incident,) = await eventually(found)
    assert copies(incident) == []
    assert "system.json" in [piece.name for piece in incident.manifest.pieces]


@pytest.mark.usefixtures("data")
def test_the_dump_waits_for_the_reset_to_succeed(store):
    async def scenario(daemon):
        log(daemon, TIMEOUT, BEGUN)
        await left_unread(store, "left unread, as reading it touches the GPU, and the GPU's reset")
        log(daemon, SUCCEEDED)

    run_daemon(store, scenario, release_dumps=False)

    (incident,) = store.incidents()
    assert copies(incident) == [(DUMP, True)]
    assert "unread" not in str(incident.manifest.missing)


@pytest.mark.usefixtures("data")
def test_a_dead_gpus_dump_is_left_by_this_daemon_and_the_next(store):
    async def fail(daemon):
        log(daemon, TIMEOUT, BEGUN, FAILED)
        await left_unread(store, "the GPU has not recovered")
        daemon.kill()

    async def restart(daemon):
        daemon.incidents.hurry()
        await daemon.watch.drain()
        await daemon.incidents.finish()
        await left_unread(store, "the GPU has not recovered")
        daemon.kill()

    run_daemon(store, fail)
    run_daemon(store, restart)

    assert len(store.incidents()) == 1


@pytest.mark.usefixtures("data")
def test_a_sleeping_gpu_is_not_woken_and_is_read_once_it_wakes(store, gpu):
    (gpu / "power/runtime_status").write_text("suspended\n")

    async def scenario(daemon):
        log(daemon, TIMEOUT, BEGUN, SUCCEEDED)
        await left_unread(store, "asleep")
        assert (gpu / "power/control").read_text() == "auto\n"
        (gpu / "power/runtime_status").write_text("active\n")

    run_daemon(store, scenario, release_dumps=False)

    assert copies(store.incidents()[0]) == [(DUMP, True)]


@pytest.mark.usefixtures("data")
def test_quiet_after_a_timeout_is_a_ring_reset_that_worked(store):
    async def scenario(daemon):
        log(daemon, TIMEOUT)
        await trio.sleep(9)
        (incident,) = store.incidents()
        assert "the GPU may be resetting" in str(incident.manifest.missing)
        assert copies(incident) == []

    run_daemon(store, scenario, release_dumps=False)

    assert copies(store.incidents()[0]) == [(DUMP, True)]


@pytest.mark.usefixtures("data")
def test_a_kernel_that_reads_only_memory_gives_even_a_dead_gpus_dump(store):
    dump_guard.KALLSYMS.write_text("00000000 t amdgpu_devcoredump_deferred_work\t[amdgpu]\n")

    async def scenario(daemon):
        log(daemon, TIMEOUT, BEGUN, FAILED)

    run_daemon(store, scenario, release_dumps=False)

    assert copies(store.incidents()[0]) == [(DUMP, True)]


def test_a_slow_copy_holds_up_nothing_keeps_the_gpu_awake_and_stops_at_a_new_reset(
    store, gpu, data, monkeypatch
):
    monkeypatch.setattr(kernel_dumps, "STALL_SECONDS", 3600)
    data.unlink()
    os.mkfifo(data)
    driver = os.open(data, os.O_RDWR)

    def names():
        return {piece.name for i in store.incidents() for piece in i.manifest.pieces}

    def is_being_read():
        others = (pid for pid in os.listdir("/proc") if pid.isdigit() and int(pid) != os.getpid())
        return any(str(data) in open_files(pid) for pid in others)

    async def scenario(daemon):
        log(daemon, TIMEOUT, BEGUN, SUCCEEDED)
        await eventually(lambda: {"system.json", "snapshot-1"} <= names() and is_being_read())
        assert (gpu / "power/control").read_text().strip() == "on"
        log(daemon, TIMEOUT, BEGUN)
        await eventually(lambda: not is_being_read())
        data.with_name("whole").write_bytes(DUMP)
        data.with_name("whole").rename(data)
        log(daemon, SUCCEEDED)

    try:
        run_daemon(store, scenario, release_dumps=False)
    finally:
        os.close(driver)

    assert [copy for i in store.incidents() for copy in copies(i)] == [(DUMP, True)]
    assert (gpu / "power/control").read_text().strip() == "auto"


def open_files(pid):
    try:
        return [os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")]
    except OSError:
        return []


XID = f"NVRM: Xid (PCI:{AMD[:-2]}): "
ACTION = f"{XID}154, GPU recovery action changed from 0x0 (None) to 0x2"


@pytest.mark.parametrize(
    "lines",
    [
        ["resume of IP block <psp> failed -22"],
        [TIMEOUT, BEGUN],
        [TIMEOUT],
        [f"{XID}119, Timeout waiting for RPC", f"{ACTION} (GPU Reset Required)"],
        [f"{XID}79, GPU has fallen off the bus.", f"{ACTION} (Node Reboot Required)"],
    ],
)
def test_a_gpu_is_unsafe_until_it_is_known_to_have_recovered(store, lines):
    hung, other = Gpu(AMD, "amdgpu", "card0", None), Gpu("0000:00:02.0", "i915", "card1", None)

    async def hang(daemon):
        log(daemon, *lines)
        await captures_end(daemon)
        assert (daemon.recoveries.is_unsafe(hung), daemon.recoveries.is_unsafe(other)) == (
            True,
            False,
        )

    async def recover_after_a_restart(daemon):
        assert daemon.recoveries.is_unsafe(hung)
        log(daemon, SUCCEEDED)
        assert not daemon.recoveries.is_unsafe(hung)

    run_daemon(store, hang)
    run_daemon(store, recover_after_a_restart)

    (incident,) = store.incidents()
    assert incident.manifest.outcome_state == "recovered"
