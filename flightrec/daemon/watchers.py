"""Listens to the kernel: its log and its uevents. Both sleep until it has something to say."""

import errno
import socket
import time
from contextlib import suppress
from itertools import islice

import trio
from pyroute2.netlink.uevent import MarshalUevent

from ..collect import clock, kernel_log
from ..collect.kernel_log import KernelLog
from ..detect import attribution, log_lines, uevents
from .incidents import Incidents
from .recorder import Recorder

_LINES_AT_A_TIME = 1024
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

    def catch_up(self) -> None:
        notebook, log_clock = self._recorder.notebook, self._recorder.log_clock
        self._recorder.sources.kernel_has_logged()
        records = list(islice(self._log.records(), _LINES_AT_A_TIME))
        if not records:
            return
        is_newest = len(records) < _LINES_AT_A_TIME
        log_clock.measure(kernel_log.head_of(records[-1]).stamp if is_newest else None)
        # With drm.debug raised nearly all are debug lines, which are never a signal.
        lines = list(kernel_log.parse(r for r in records if not r.startswith(b"7,")))
        clock.place_sleep(log_clock.samples, [line.stamp for line in lines])
        for line in lines:
            if line.sequence <= (notebook.log_sequence or 0):
                continue
            notebook.log_sequence = line.sequence
            if line.facility == 0:
                when = clock.to_monotonic(line.stamp, log_clock.samples)
                if signal := log_lines.signal_in(line.text, when):
                    self._incidents.report(attribution.completed(signal))


async def watch_uevents(
    listener: socket.socket, recorder: Recorder, incidents: Incidents, log: LogWatcher | None
) -> None:
    events, marshal = trio.socket.from_stdlib_socket(listener), MarshalUevent()
    # Attaching takes a while, and a hang must not wait for it.
    changes, changed = trio.open_memory_channel[None](1)

    def note_change() -> None:
        with suppress(trio.WouldBlock):
            changes.send_nowait(None)

    async def follow_changes() -> None:
        async for _ in changed:
            await trio.to_thread.run_sync(recorder.refresh, abandon_on_cancel=True)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(follow_changes)
        while True:
            try:
                data, (sender, _) = await events.recvfrom(_UEVENT_BYTES)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                recorder.notebook.remark("uevents came too fast, and some were lost", "gap")
                note_change()
                nursery.start_soon(incidents.collect_unannounced_dumps)
                continue
            # Port 0 is the kernel. A task's name in an event can be any bytes.
            text = data.decode(errors="backslashreplace")
            for event in marshal.parse(text.encode()) if sender == 0 else ():
                if _changes_what_is_probed(event):
                    note_change()
                if signal := uevents.signal_in(event, time.monotonic_ns()):
                    # A driver logs a hang before it announces one, and order decides the outcome.
                    if log:
                        log.catch_up()
                    recorder.notebook.remark(f"{signal.device}: {signal.text}", "uevent")
                    incidents.report(signal)


def _changes_what_is_probed(event: dict[str, str]) -> bool:
    action = event.get("ACTION")
    may_be_graphics = event.get("SUBSYSTEM") in ("drm", "module")
    return action == "unbind" or (may_be_graphics and action in ("add", "remove"))
