"""When a display server counts as stuck. The guests stop real ones."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from flightrec.daemon.runtime_state import RuntimeState
from flightrec.daemon.servers import Sighting
from flightrec.daemon.watch import Watch
from flightrec.daemon.watch.servers import ServerWatch
from flightrec.ebpf import layout
from flightrec.linux import processes
from flightrec.model.servers import DisplayServer, ServerState
from flightrec.units import SECOND


class Desktop:
    def __init__(self):
        self.now, self.cpu_time, self.signals, self.committing = 100, 0, [], []
        self.server = DisplayServer("a/b", 2**30, 1000, ServerState.IDLE)
        self.slot, self.state = layout.Server(), RuntimeState()
        self.start_watch()

    def start_watch(self):
        ebpf = SimpleNamespace(commits=SimpleNamespace(pending=lambda: self.committing))
        servers = SimpleNamespace(look=lambda: [Sighting(self.server, self.slot)], table=None)
        backends = SimpleNamespace(ebpf=ebpf)
        recorder = SimpleNamespace(servers=servers, state=self.state, backends=backends)
        self.watch = ServerWatch(Watch(recorder, self))

    def report(self, signal):
        self.signals.append(signal.failure)

    def conclude(self, _key, ending):
        self.signals.append(ending.outcome.state)

    def spends(self, seconds, state, overslept=0, **changes):
        self.server = replace(self.server, state=ServerState(state), **changes)
        self.watch.tick(0)
        self.now += seconds
        return self.watch.tick(overslept)


@pytest.fixture
def desktop(monkeypatch):
    desktop = Desktop()
    monkeypatch.setattr(time, "monotonic_ns", lambda: desktop.now * SECOND)
    monkeypatch.setattr(processes, "stat", lambda _: desktop)
    return desktop


def test_a_stop_is_reported_once_and_its_end_by_the_next_daemon(desktop):
    assert desktop.spends(4, "stopped") == 1
    assert desktop.spends(1, "stopped") == math.inf
    desktop.start_watch()
    desktop.spends(60, "stopped")
    desktop.spends(4, "drawing")

    assert desktop.signals == ["a_b-stopped", "recovered"]


@pytest.mark.parametrize("state", ["idle", "blanked", "switched-away", "suspending", "drawing"])
def test_resting_is_not_being_stuck(desktop, state):
    assert desktop.spends(3600, state) == math.inf
    assert desktop.signals == []


def test_a_frame_or_a_sleep_starts_the_count_anew(desktop):
    desktop.spends(8, "flip-unread", committed=1)
    desktop.spends(8, "flip-unread", committed=2)
    desktop.spends(8, "flip-unread", overslept=5)

    assert desktop.signals == []


def test_a_server_that_uses_the_cpu_gets_longer(desktop):
    desktop.spends(4, "flip-unread")
    desktop.cpu_time += 1

    assert desktop.spends(20, "flip-unread") == 6
    desktop.spends(6, "flip-unread")
    assert desktop.signals == ["a_b-flip-unread"]


def test_waiting_for_its_own_commit_is_left_to_the_watch_on_commits(desktop):
    desktop.committing.append(desktop.server)

    desktop.spends(60, "blocked")

    assert desktop.signals == []


def test_the_power_button_needs_no_wait_and_the_shutdown_is_no_recovery(desktop):
    desktop.spends(0, "stopped")

    desktop.watch.give_up()
    desktop.slot.told_to_quit = desktop.now * SECOND
    desktop.spends(1, "drawing")
    desktop.spends(1, "gone")

    assert desktop.signals == ["a_b-stopped", "dead"]
