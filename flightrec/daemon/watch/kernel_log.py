"""Listens to the kernel: its log and its uevents. Both sleep until it has something to say."""

import errno
import socket
import time
from itertools import islice

import trio
from pyroute2.netlink.uevent import MarshalUevent

from ...detect import attribution, log_lines, uevents
from ...linux import clock, kernel_log
from ...linux.kernel_log import KernelLog
from ...model.signals import Weight
from ..capture.incidents import Incidents
from ..recorder import Recorder

_LINES_AT_A_TIME = 1024
_MOST_BATCHES = 256
_PAUSE_SECONDS = 0.002
_UEVENT_BYTES = 8192


class LogWatcher:
    def __init__(self, log: KernelLog, recorder: Recorder, incidents: Incidents) -> None:
        self._log, self._recorder, self._incidents = log, recorder, incidents

    async def run(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._log.fileno())
            self.catch_up()
            # In a flood, many lines at a time cost far less than each by itself.
            await trio.sleep(_PAUSE_SECONDS)

    def catch_up(self) -> bool:
        """Examines the next lines, and returns whether more are waiting."""
        state, log_clock = self._recorder.state, self._recorder.log_clock
        self._recorder.backends.kernel_has_logged()
        records = list(islice(self._log.records(), _LINES_AT_A_TIME))
        if not records:
            return False
        is_newest = len(records) < _LINES_AT_A_TIME
        log_clock.measure(kernel_log.head_of(records[-1]).stamp if is_newest else None)
        # With drm.debug raised nearly all are debug lines, which are never a signal.
        lines = list(kernel_log.parse(r for r in records if not r.startswith(b"7,")))
        clock.place_sleep(log_clock.samples, [line.stamp for line in lines])
        for line in lines:
            if line.sequence <= (state.log_sequence or 0):
                continue
            state.log_sequence = line.sequence
            if line.facility == 0:
                when = clock.to_monotonic(line.stamp, log_clock.samples)
                if signal := log_lines.signal_in(line.text, when):
                    self._incidents.report(attribution.completed(signal))
        return not is_newest

    async def drain(self) -> None:
        """Examines all that has been logged so far, however much more is coming."""
        for _ in range(_MOST_BATCHES):
            if not self.catch_up():
                return
            await trio.lowlevel.checkpoint()


class UeventWatcher:
    def __init__(
        self,
        listener: socket.socket,
        recorder: Recorder,
        incidents: Incidents,
        log: LogWatcher | None,
    ) -> None:
        self._listener, self._recorder, self._incidents = listener, recorder, incidents
        self._log, self._marshal = log, MarshalUevent()
        self._changed, self._lost = trio.Event(), trio.Event()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow_changes)
            nursery.start_soon(self._make_up_for_losses)
            while True:
                await trio.lowlevel.wait_readable(self._listener)
                await self.drain()

    async def _follow_changes(self) -> None:
        """Attaching takes a while, and a hang must not wait for it."""
        while True:
            await self._changed.wait()
            self._changed = trio.Event()
            await trio.to_thread.run_sync(self._recorder.refresh, abandon_on_cancel=True)

    async def _make_up_for_losses(self) -> None:
        while True:
            await self._lost.wait()
            self._lost = trio.Event()
            await self._incidents.collect_unannounced_dumps()

    async def drain(self) -> None:
        """Examines the events that are queued."""
        while True:
            try:
                data, (sender, _) = self._listener.recvfrom(_UEVENT_BYTES, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                self._recorder.state.remark("uevents came too fast, and some were lost", "gap")
                self._changed.set()
                self._lost.set()
                continue
            # Port 0 is the kernel. A task's name in an event can be any bytes.
            text = data.decode(errors="backslashreplace")
            for event in self._marshal.parse(text.encode()) if sender == 0 else ():
                self._examine(event)
            await trio.lowlevel.checkpoint()

    def _examine(self, event: dict[str, str]) -> None:
        if _changes_what_is_probed(event):
            self._changed.set()
        if signal := uevents.signal_in(event, time.monotonic_ns()):
            # A driver logs a hang before it announces one, and order decides the outcome.
            if self._log:
                self._log.catch_up()
            capture = self._incidents.report(signal)
            if capture or signal.weight != Weight.FOLLOW_UP:
                self._recorder.state.remark(f"{signal.device}: {signal.text}", "uevent")


def _changes_what_is_probed(event: dict[str, str]) -> bool:
    action = event.get("ACTION")
    may_be_graphics = event.get("SUBSYSTEM") in ("drm", "module")
    return action == "unbind" or (may_be_graphics and action in ("add", "remove"))
