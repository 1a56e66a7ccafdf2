"""Engine load, on a fake sysfs. Each event is a pipe that the test fills with counts."""

import errno
import os
import select
import shutil
import struct
import time
from types import SimpleNamespace

import pytest

from flightrec.activity import pmu
from flightrec.collect import fdinfo
from flightrec.linux import syscalls

from ..collect.test_fdinfo import figures, machine  # noqa: F401
from ..conftest import until

SECOND = 10**9
I915_FILES = {
    "cpumask": "2-3",
    "events/rcs0-busy": "config=0x0",
    "events/rcs0-busy.unit": "ns",
    "events/rcs0-wait": "config=0x1",
    "events/vcs1-busy": "config=0x2010",
    "events/rc6-residency": "config=0x100003",
}
XE_FILES = {
    "events/engine-active-ticks": "event=0x02",
    "events/engine-total-ticks": "event=0x03",
    "format/event": "config:0-11",
    "format/engine_instance": "config:12-19",
    "format/engine_class": "config:20-27",
    "format/gt": "config:60-63",
}
# rcs0 on the first GT, and vcs1 on the second.
XE_RENDER, XE_VIDEO = 0, 1 << 60 | 2 << 20 | 1 << 12
XE_CONFIGS = [place | event for place in (XE_RENDER, XE_VIDEO) for event in (2, 3)]


class FakePerf:
    def __init__(self, computer):
        self.machine, self.meter = computer, pmu.EngineMeter()
        self.configs, self.pipes, self.cpus, self.refusal = {}, [], set(), None
        self.btf = computer.sysfs.root / "kernel/btf/vmlinux"

    def add(self, name, files, configs):
        event_type = 20 + len(self.configs)
        self.configs[event_type] = configs
        directory = self.machine.sysfs.root / "bus/event_source/devices" / name
        for file, text in {"type": event_type, **files}.items():
            (directory / file).parent.mkdir(parents=True, exist_ok=True)
            (directory / file).write_text(f"{text}\n")
        return directory

    def open(self, event_type, *, pid, cpu, config):
        if number := self.refusal or (config not in self.configs[event_type] and errno.ENOENT):
            raise OSError(number, os.strerror(number))
        reader, writer = os.pipe()
        os.write(writer, bytes(8))
        self.pipes.append((config, writer))
        self.cpus.add(cpu)
        return reader

    def held(self):
        # The writing end of a pipe that has no reader polls as an error.
        poll = select.poll()
        for _, writer in self.pipes:
            poll.register(writer, 0)
        closed = dict(poll.poll(0))
        return [(config, writer) for config, writer in self.pipes if writer not in closed]

    def sample(self, counts=()):
        """One second later."""
        self.machine.sleep(1)
        for config, writer in self.held():
            os.write(writer, struct.pack("=Q", dict(counts).get(config, 0)))
        return {(load.device, load.engine): load.busy for load in self.meter.sample()}


@pytest.fixture
def perf(machine, monkeypatch):  # noqa: F811
    perf = FakePerf(machine)
    clock = SimpleNamespace(monotonic_ns=lambda: int(machine.now * SECOND), sleep=time.sleep)
    monkeypatch.setattr(pmu, "time", clock)
    monkeypatch.setattr(syscalls, "perf_event_open", perf.open)
    perf.btf.parent.mkdir(parents=True)
    perf.btf.write_bytes(b"\0PERF_EVENT_STATE_DEAD\0PERF_EVENT_STATE_REVOKED\0")
    machine.open(50, figures(1))
    yield perf
    perf.meter.close()
    assert not perf.held()
    for _, writer in perf.pipes:
        os.close(writer)


@pytest.fixture
def i915(perf):
    perf.machine.power(perf.machine.gpu("i915", address="0000:00:02.0"), runtime_status="suspended")
    return perf.add("i915", I915_FILES, [0, 0x2010])


@pytest.fixture
def xe(perf):
    device = perf.machine.gpu("xe")
    for gt in ("gt0", "gt1"):
        (device / "tile0" / gt).mkdir(parents=True)
    perf.machine.power(device, control="auto")
    perf.add("xe_0000_03_00.0", XE_FILES, XE_CONFIGS)
    return device


def test_i915_gives_the_load_since_the_last_sample(perf, i915):
    render, video = ("0000:00:02.0", "rcs0"), ("0000:00:02.0", "vcs1")
    assert perf.sample() == {}
    assert perf.sample({0: SECOND // 4}) == {render: 0.25, video: 0}
    assert perf.sample({0: SECOND * 3 // 4, 0x2010: 2 * SECOND}) == {render: 0.5, video: 1}
    assert (perf.cpus, perf.meter.notes) == ({2}, [])


def test_a_discrete_card_is_told_from_the_integrated_one(perf, i915):
    perf.machine.gpu("i915", 1)
    perf.machine.open(51, figures(2), target="/dev/dri/card1")
    perf.add("i915_0000_04_00.0", {"events/ccs0-busy": "config=0x4000"}, [0x4000])
    perf.sample()
    loads = perf.sample({0x4000: SECOND // 2})
    assert {key for key, busy in loads.items() if busy} == {("0000:04:00.0", "ccs0")}


def test_events_are_closed_with_the_last_client_without_waiting_for_a_sample(perf, i915):
    perf.sample()
    assert perf.held()
    perf.machine.exit(50)
    until(lambda: not perf.held())
    assert (perf.sample(), perf.held()) == ({}, [])
    assert "keep its driver loaded" in perf.meter.notes[0]
    perf.machine.open(51, figures(2))
    perf.sample()
    assert perf.sample()


def test_events_are_closed_when_the_pmu_goes(perf, i915):
    perf.sample()
    shutil.rmtree(i915)
    until(lambda: not perf.held())
    assert (perf.sample(), perf.meter.notes) == ({}, [])


def test_a_refusal_is_noted(perf, i915):
    perf.refusal = errno.EACCES
    assert perf.sample() == {}
    assert perf.meter.notes == ["card0's engine counters: permission denied"]


def test_an_event_that_fails_leaves_no_other_open(perf, i915):
    (i915 / "events/vcs1-busy").write_text("unheard=1\n")
    assert (perf.sample(), len(perf.pipes), perf.held()) == ({}, 1, [])
    assert "field unheard is not known" in perf.meter.notes[0]


@pytest.mark.parametrize("has_btf", [True, False])
def test_no_event_is_opened_on_a_kernel_that_an_unbind_would_then_crash(perf, i915, has_btf):
    perf.btf.write_bytes(b"\0PERF_EVENT_STATE_DEAD\0")
    if not has_btf:
        perf.btf.unlink()
    assert (perf.sample(), perf.sample(), perf.pipes) == ({}, {}, [])
    assert "if the driver were unbound" in perf.meter.notes[0]


def test_a_busy_xe_gives_the_ratio_of_ticks_without_its_pmu(perf, xe):
    scans = []
    for busy, total in ((0, 0), (10, 40)):
        perf.machine.open(50, f"{figures(1, busy)}drm-total-cycles-rcs:\t{total}\n")
        assert perf.sample({XE_RENDER | 2: busy, XE_RENDER | 3: total}) == {}
        scans.append(fdinfo.scan()[0])
    assert [(load.engine, load.busy) for load in fdinfo.loads(*scans, SECOND)] == [("rcs", 0.25)]
    assert perf.pipes == []


def test_a_sleeping_xe_is_not_opened(perf, xe):
    perf.machine.power(xe, runtime_status="suspended")
    assert (perf.sample(), perf.pipes, perf.meter.notes) == ({}, [], [])


@pytest.mark.parametrize("fdinfo_first", [False, True])
def test_both_meters_leave_an_idle_xe_alone_at_the_same_time(perf, xe, fdinfo_first):
    touches = ""
    for _ in range(6):
        perf.machine.reads.clear()
        for meter in (perf.sample, fdinfo.scan)[:: -1 if fdinfo_first else 1]:
            meter()
        touches += "x" if perf.pipes or perf.machine.reads else "."
    assert touches == "xx..x."


def test_xe_is_not_held_when_sampling_stops(perf, xe):
    perf.sample()
    assert not perf.held()
