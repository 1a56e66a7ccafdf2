"""Finds signals in uevents, and notices drivers and devices that come or go."""

import errno
import socket
import time

import trio
from pyroute2.netlink.uevent import MarshalUevent

from ...detect import uevents
from ...model.signals import Weight
from ..threads import in_abandonable_thread
from . import Source, Watch

_UEVENT_BYTES = 8192


class UeventWatch(Source):
    """Reads the uevents, and makes up for those that were lost by looking at everything again."""

    def __init__(self, watch: Watch) -> None:
        super().__init__(watch)
        self._listener, self._marshal = watch.uevents, MarshalUevent()
        self._changed, self._lost = trio.Event(), trio.Event()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow_changes)
            nursery.start_soon(self._make_up_for_losses)
            while self._listener:
                await trio.lowlevel.wait_readable(self._listener)
                await self.drain()

    async def _follow_changes(self) -> None:
        """Attaches probes in a task of its own, because a hang must not wait for that."""
        while True:
            await self._changed.wait()
            self._changed = trio.Event()
            with self.watch.tasks.surviving("following the drivers"):
                await in_abandonable_thread(self.recorder.refresh)

    async def _make_up_for_losses(self) -> None:
        while True:
            await self._lost.wait()
            self._lost = trio.Event()
            await self.watch.drain()

    async def drain(self) -> None:
        while self._listener:
            try:
                data, (sender, _) = self._listener.recvfrom(_UEVENT_BYTES, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                self.recorder.state.remark("uevents came too fast, and some were lost", "gap")
                self._changed.set()
                self._lost.set()
                self.watch.input_devices.notify()
                continue
            # Port 0 is the kernel. A task's name in an event can be any bytes.
            text = data.decode(errors="backslashreplace")
            for event in self._marshal.parse(text.encode()) if sender == 0 else ():
                self._examine(event)
            await trio.lowlevel.checkpoint()

    def _examine(self, event: dict[str, str]) -> None:
        action, may_be_graphics = event.get("ACTION"), event.get("SUBSYSTEM") in ("drm", "module")
        if action == "unbind" or (may_be_graphics and action in ("add", "remove")):
            self._changed.set()
        if action == "add" and event.get("SUBSYSTEM") == "input":
            self.watch.input_devices.notify()
        if may_be_graphics and "HOTPLUG" in event:
            self.recorder.state.hotplug = time.monotonic_ns()
        if signal := uevents.signal_in(event, time.monotonic_ns()):
            # A driver logs a hang before it sends the uevent. The log's lines must come first, or
            # they would undo the recovery that the uevent tells of.
            self.watch.catch_up()
            if self.incidents.report(signal) or signal.weight != Weight.FOLLOW_UP:
                self.recorder.state.remark(f"{signal.device}: {signal.text}", "uevent")


SOURCE = UeventWatch
