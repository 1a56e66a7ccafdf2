"""Clients' figures, on a fake /proc whose files have the forms that the drivers' source prints."""

import os
import shutil
from itertools import pairwise
from types import SimpleNamespace

import pytest

from flightrec.collect import fdinfo
from flightrec.linux import autosuspend, drm_files, processes, syscalls, timed_reads
from flightrec.model.evidence import Subject

KIB, MIB, SECOND = 1 << 10, 1 << 20, 10**9
AMDGPU_6_1 = """pasid:\t32771
drm-driver:\tamdgpu
drm-pdev:\t0000:03:00.0
drm-client-id:\t217
drm-memory-vram:\t2048 KiB
drm-memory-gtt: \t12 KiB
drm-engine-gfx:\t5000 ns
drm-engine-enc_1:\t-40 ns
"""
AMDGPU_7_3 = """drm-driver:\tamdgpu
drm-client-id:\t9
drm-client-name:\tgame:main
drm-total-vram:\t3 MiB
drm-shared-vram:\t0
drm-resident-vram:\t1500
drm-purgeable-vram:\t4 KiB
drm-memory-vram:\t1 KiB
amd-evicted-vram:\t8 KiB
"""
I915 = """drm-driver:\ti915
drm-client-id:\t4
drm-active-stolen-system0:\t8 KiB
drm-engine-video-enhance:\t7 ns
drm-engine-capacity-video-enhance:\t2
"""
XE = """drm-driver:\txe
drm-client-id:\t4
drm-total-vram0:\t16 MiB
drm-cycles-ccs:\t30
drm-total-cycles-ccs:\t900
drm-engine-capacity-ccs:\t4
"""
MSM = """drm-driver:\tmsm
drm-client-id:\t4
drm-engine-gpu:\t11 ns
drm-cycles-gpu:\t22
drm-maxfreq-gpu:\t800000000 Hz
drm-total-memory:\t2 MiB
"""
V3D = "drm-driver:\tv3d\ndrm-engine-cache_clean: \t5 ns\nv3d-jobs-cache_clean: \t1 jobs\n"
NONSENSE = """drm-driver:\tnew
drm-client-id:\tnone
drm-engine-a:\tplenty
drm-engine-b:\t1 ns
drm-engine-capacity-b:\t0
drm-total-vram:\t1 GiB
drm-total-gtt:\t1 ns
drm-
"""


def engine(ns=None, cycles=None, total_cycles=None, capacity=1):
    return {"ns": ns, "cycles": cycles, "total_cycles": total_cycles, "capacity": capacity}


def figures(client_id, cycles=0):
    return f"drm-driver:\tany\ndrm-client-id:\t{client_id}\ndrm-cycles-rcs:\t{cycles}\n"


class FakeMachine:
    """GPUs, the processes that have them open, and a clock."""

    def __init__(self, sysfs, proc):
        self.sysfs, self.proc, self.now = sysfs, proc, 1000.0
        # The files that readers were started on, and the minor number of a renamed node.
        self.reads, self.minors = [], {}
        proc.mkdir()

    def gpu(self, driver, number=0, address=None):
        address = address or f"0000:0{number + 3}:00.0"
        device = self.sysfs.device(address, driver, f"card{number}")
        node = device / f"drm/renderD{128 + number}"
        node.mkdir()
        (self.sysfs.root / "class/drm" / node.name).symlink_to(node)
        (device / "power").mkdir()
        self.power(device, runtime_status="active", control="on", autosuspend_delay_ms=1000)
        return device

    def power(self, device, **attributes):
        for name, value in attributes.items():
            (device / "power" / name).write_text(f"{value}\n")

    def open(self, pid, text, *, fd=3, name=b"game", target="/dev/dri/renderD128", parent=1):
        process = self.proc / str(pid)
        for directory in ("fd", "fdinfo"):
            (process / directory).mkdir(parents=True, exist_ok=True)
        (process / "comm").write_bytes(name + b"\n")
        (process / "status").write_text(f"Name:\tx\nPPid:\t{parent}\nShdPnd:\t0\nSigBlk:\t0\n")
        if not (process / f"fd/{fd}").is_symlink():
            (process / f"fd/{fd}").symlink_to(target)
        path = process / f"fdinfo/{fd}"
        if text is None:
            os.mkfifo(path)
        else:
            path.write_text(f"pos:\t0\nflags:\t02100002\n{text}")
        return path

    def stuck_reader(self, pid, path):
        self.open(pid, "", name=b"grep", target=path)
        (self.proc / f"{pid}/status").write_text("Name:\tgrep\nShdPnd:\t00000100\nSigBlk:\t0\n")

    def exit(self, pid):
        shutil.rmtree(self.proc / str(pid))

    def sleep(self, seconds):
        self.now += seconds

    def device_number(self, link):
        return 226, self.minors.get(link) or int(os.readlink(link).lstrip("/devricanD"))


@pytest.fixture
def machine(sysfs, tmp_path, monkeypatch):
    machine = FakeMachine(sysfs, tmp_path / "proc")
    clock = SimpleNamespace(monotonic=lambda: machine.now, sleep=machine.sleep)
    start = timed_reads._start
    monkeypatch.setattr(processes, "PROC", machine.proc)
    monkeypatch.setattr(drm_files, "time", clock)
    monkeypatch.setattr(autosuspend, "time", clock)
    monkeypatch.setattr(syscalls, "character_device", machine.device_number)
    monkeypatch.setattr(timed_reads, "_start", lambda p: machine.reads.extend(p) or start(p))
    return machine


def pids():
    return [client["pid"] for client in fdinfo.scan()[0]]


@pytest.mark.parametrize(
    ("text", "engines", "memory"),
    [
        (
            AMDGPU_6_1,
            {"gfx": engine(5000), "enc_1": engine(0)},
            {"vram": {"resident": 2 * MIB}, "gtt": {"resident": 12 * KIB}},
        ),
        (
            AMDGPU_7_3,
            {},
            {"vram": {"total": 3 * MIB, "shared": 0, "resident": 1500, "purgeable": 4 * KIB}},
        ),
        (I915, {"video-enhance": engine(7, capacity=2)}, {"stolen-system0": {"active": 8 * KIB}}),
        (XE, {"ccs": engine(None, 30, 900, 4)}, {"vram0": {"total": 16 * MIB}}),
        (MSM, {"gpu": engine(11, 22)}, {"memory": {"total": 2 * MIB}}),
        (V3D, {"cache_clean": engine(5)}, {}),
        (NONSENSE, {"b": engine(1)}, {}),
    ],
    ids="amdgpu-6.1 amdgpu-7.3 i915 xe msm v3d nonsense".split(),
)
def test_each_drivers_form_is_understood(machine, text, engines, memory):
    machine.gpu("any")
    machine.open(50, text)
    [client], missing = fdinfo.scan()
    assert (client["engines"], client["memory"], missing) == (engines, memory, [])


def test_the_collector_names_the_client_whatever_its_process_is_called(machine):
    machine.gpu("amdgpu")
    machine.open(50, AMDGPU_7_3, name=b" a\n\xff")
    [client] = fdinfo.clients(Subject("boot")).clients
    del client["engines"], client["memory"]
    assert client == {
        "process": " a\n\\xff",
        "pid": 50,
        "driver": "amdgpu",
        "device": "0000:03:00.0",
        "client_id": 9,
        "client_name": "game:main",
    }


def test_a_shared_client_goes_once_to_its_user(machine):
    machine.gpu("i915")
    for pid, name in ((1, b"init"), (20, b"systemd-logind"), (21, b"seatd"), (900, b"weston")):
        machine.open(pid, figures(7), name=name, target="/dev/dri/card0")
    machine.open(900, figures(7), fd=4, name=b"weston")
    machine.open(30, figures(7), name=b"its child", parent=900)
    machine.open(1, figures(8), fd=5, name=b"init")
    machine.open(20, figures(8), fd=5, name=b"systemd-logind")
    assert [(c["client_id"], c["pid"]) for c in fdinfo.scan()[0]] == [(8, 20), (7, 900)]


def test_only_the_files_of_present_gpus_are_read(machine):
    machine.gpu("virtio_gpu")
    without_figures = machine.open(50, "")
    machine.open(51, figures(1), target="/mnt/nfs/file")
    machine.open(52, figures(2), target="/dev/dri/card0 (deleted)")
    machine.open(53, figures(3), target="/dev/dri/card5")
    assert fdinfo.scan() == ([], [])
    assert machine.reads == [str(without_figures)]


def test_device_numbers_come_from_the_kernel(tmp_path):
    with open("/dev/null") as null:
        assert syscalls.character_device(f"/proc/self/fd/{null.fileno()}") == (1, 3)
    assert syscalls.character_device(str(tmp_path)) is None


def test_a_sleeping_gpu_is_not_read_even_under_anothers_name(machine):
    machine.gpu("xe")
    machine.power(machine.gpu("xe", 1), runtime_status="suspended")
    awake = machine.open(50, figures(1))
    machine.open(51, figures(2), target="/dev/dri/renderD129")
    machine.open(52, figures(3))
    machine.minors[f"{machine.proc}/52/fd/3"] = 129
    assert fdinfo.scan()[1] == ["fdinfo of card1's clients: the GPU is asleep"]
    assert machine.reads == [str(awake)]


@pytest.mark.parametrize(("driver", "is_read"), [("amdgpu", True), ("xe", False), ("new", False)])
@pytest.mark.parametrize("state", ["is asleep", "may be resetting"])
def test_only_bookkeeping_is_read_in_any_state(machine, driver, is_read, state):
    device = machine.gpu(driver)
    machine.power(device, runtime_status="suspended" if state == "is asleep" else "active")
    machine.open(50, figures(1))
    unsafe = [device.name] if state == "may be resetting" else []
    evidence = fdinfo.clients(Subject("boot", unsafe_devices=unsafe))
    assert len(evidence.clients) == len(machine.reads) == is_read
    assert evidence.missing == ([] if is_read else [f"fdinfo of card0's clients: the GPU {state}"])


def test_a_busy_gpu_is_read_at_every_poll_and_an_idle_one_is_left_time_to_sleep(machine):
    machine.power(machine.gpu("xe"), control="auto")

    def poll(cycles):
        machine.sleep(0.9)
        machine.open(50, figures(1, cycles))
        machine.reads.clear()
        assert pids() == [50]
        return bool(machine.reads)

    assert [poll(0) for _ in range(7)] == [True] + [True, False, False] * 2
    assert all(poll(cycles) for cycles in range(1, 5))
    assert [poll(4) for _ in range(3)] == [True, False, False]


@pytest.mark.parametrize("tenths", [1, 5, 10, 30, 100])
def test_many_pollers_together_leave_an_idle_gpu_time_to_sleep(machine, monkeypatch, tenths):
    machine.power(machine.gpu("xe"), control="auto")
    machine.open(50, figures(1))
    monkeypatch.setattr(timed_reads, "read", lambda _: note_read() or timed_reads.Outcome())
    # Each has the memory of a process of its own, and starts half a second after the last.
    pollers = {5 * number: {} for number in range(6)}
    reads = []

    def note_read():
        reads.append((machine.now, began))

    for tick in range(400):
        machine.now = 1006.05 + tick / 10
        for began, paces in pollers.items():
            if tick >= began and (tick - began) % tenths == 0:
                monkeypatch.setattr(autosuspend, "_paces", paces)
                fdinfo.scan()

    assert max(later - earlier for (earlier, _), (later, _) in pairwise(reads)) > 1.4
    assert {poller for time, poller in reads if time > 1020} == set(pollers)


def test_no_read_starts_just_as_the_timer_runs_out(machine, monkeypatch):
    device = machine.gpu("xe")
    machine.power(device, control="auto")
    for cycles in (1, 2):
        machine.sleep(10)
        machine.open(50, figures(1, cycles))
        fdinfo.scan()
    machine.sleep(0.999)
    monkeypatch.setattr(
        autosuspend.time, "sleep", lambda _: machine.power(device, runtime_status="suspended")
    )
    assert fdinfo.scan() == ([], ["fdinfo of card0's clients: the GPU is asleep"])


def test_a_stuck_read_costs_only_its_client(machine):
    machine.gpu("amdgpu")
    machine.open(50, figures(1))
    machine.open(51, figures(2)).unlink()
    machine.open(52, None)
    machine.open(53, figures(3))
    machine.open(54, None)
    clients, missing = fdinfo.scan()
    assert [client["pid"] for client in clients] == [50, 53]
    assert missing == [f"fdinfo of game, pid {p}, on card0: no answer within 1 s" for p in (52, 54)]


def test_stuck_readers_are_not_joined_by_more(machine):
    machine.gpu("amdgpu")
    machine.stuck_reader(60, machine.open(50, None))
    sound = machine.open(51, figures(1))
    machine.open(61, "", name=b"nvtop", target=sound)
    late = "fdinfo of game, pid 50, on card0: an earlier read has still not returned"
    assert fdinfo.scan()[1] == [late]
    assert machine.reads == [str(sound)]

    for pid in range(100, 164):
        machine.stuck_reader(pid, f"{machine.proc}/{pid + 1000}/fdinfo/3 (deleted)")
    assert fdinfo.scan()[1] == [late, "fdinfo of card0's clients: too many reads have not returned"]
    assert machine.reads == [str(sound)]


def test_processes_without_a_gpu_are_looked_into_only_now_and_then(machine):
    machine.gpu("amdgpu")
    machine.open(50, figures(1), target="/dev/null")
    assert pids() == []
    (machine.proc / "50/fd/3").unlink()
    machine.open(50, figures(1))
    machine.open(51, figures(2))
    assert pids() == [51]
    machine.sleep(5)
    assert pids() == [50, 51]


def test_a_counter_that_steps_back_is_held_until_it_catches_up(machine):
    machine.gpu("amdgpu")
    seen = []
    for cycles in (100, 40, 110):
        machine.open(50, figures(1, cycles))
        seen.append(fdinfo.scan()[0][0]["engines"]["rcs"]["cycles"])
    assert seen == [100, 100, 110]


def client(client_id=1, **engines):
    return {"process": "game", "pid": 5, "device": "d", "client_id": client_id, "engines": engines}


@pytest.mark.parametrize(
    ("before", "after", "busy"),
    [
        (engine(SECOND), engine(2 * SECOND), [0.5]),
        (engine(0, capacity=2), engine(SECOND, capacity=2), [0.25]),
        (engine(0), engine(3 * SECOND), [1]),
        (engine(SECOND), engine(5), [0]),
        (None, engine(SECOND), [0.5]),
        (engine(None, 10, 100, 4), engine(None, 110, 200, 4), [0.25]),
        (engine(None, 10, 100), engine(None, 10, 100), [0]),
        (engine(None, 10, 100), engine(None, 20, 50), []),
        (engine(None, 10), engine(None, 20), []),
    ],
)
def test_load(before, after, busy):
    earlier = client(gfx=before) if before else client()
    loads = fdinfo.loads([earlier], [client(gfx=after)], 2 * SECOND)
    assert [load.busy for load in loads] == busy


def test_a_process_has_the_sum_of_its_clients_that_were_there_before():
    before = [client(number, gfx=engine(0)) for number in (1, 2)]
    after = [client(number, gfx=engine(SECOND)) for number in (1, 2, 3)]
    assert fdinfo.loads(before, after, 4 * SECOND) == [
        fdinfo.ClientLoad("game", 5, "d", "gfx", 0.5)
    ]
    assert fdinfo.loads(before, after, 0) == []
