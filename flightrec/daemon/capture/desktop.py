"""Keeps in the boot's record what a live report has of the desktop, for when the boot is over."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import trio
from trio.to_thread import run_sync as in_thread

from ...collect.table import COMPOSITOR, DISPLAY, SERVER_LOGS, SOFTWARE, USUAL_PAUSES
from ...model.evidence import Evidence
from ...model.servers import Key, Press, ServerState
from ...units import SECOND
from ..rate_limit import RateLimit
from . import present
from .checkpoints import Checkpoints
from .collectors import slowdown
from .context import Context

# A server has set its modes after this long, and a program that only tries them has gone.
SETTLED_NS = 10 * SECOND
# Where servers are not watched, a session is taken to have begun after this long.
_SESSION_NS = 120 * SECOND
# Of keys that are pressed in a row, the first finds the machine as it was.
_RUN_NS = 60 * SECOND
_STOP_SECONDS = 12


class Desktop:
    """Owns the desktop's evidence and the latest press of a key, in the boot's record."""

    def __init__(self, context: Context, checkpoints: Checkpoints) -> None:
        self._context, self._checkpoints, self._tasks = context, checkpoints, context.tasks
        self._recorder = context.recorder
        self._record = context.storage.store.boot_record(context.recorder.boot_id)
        self._began = self._changed_at = time.monotonic_ns()
        self._seen: object = None
        self._saved: object = None
        self._pressed_at: int | None = None
        self._limit = RateLimit(burst=5, seconds_each=600)
        self._writing = trio.Lock()

    def tick(self) -> None:
        """Saves the desktop once it has settled after a login or a change of monitors."""
        state, now = self._recorder.state, time.monotonic_ns()
        pids = [server.pid for server in state.servers if not server.state.is_over]
        is_unwatched = not self._recorder.servers.table and now - self._began > _SESSION_NS
        seen = (pids, state.hotplug) if pids or is_unwatched else self._saved
        if seen != self._seen:
            self._seen, self._changed_at = seen, now
        is_due = seen != self._saved and now - self._changed_at >= SETTLED_NS
        is_due &= self._checkpoints.is_on and not self._is_in_incident()
        if is_due and not self._limit.spend("change"):
            self._saved = seen
            self._tasks.start("saving the desktop", self._save_settled)

    def _is_in_incident(self) -> bool:
        """Says whether a read could only join those that are stuck."""
        return any(it.is_open and not it.verdict.is_glitch for it in self._context.records)

    def note_press(self, key: Key) -> None:
        now, earlier = time.monotonic_ns(), self._pressed_at
        self._pressed_at = now
        self._recorder.state.remark(f"{key.text} was pressed", "key")
        if (earlier is None or now - earlier > _RUN_NS) and not self._limit.spend(key):
            press = Press(key, now, self._recorder.servers.current())
            self._tasks.start("saving the desktop", self._save_press, press)

    async def _save_press(self, press: Press) -> None:
        async def save(what: str, work: Callable[[], Awaitable[object]]) -> None:
            with self._tasks.surviving(what):
                await work()

        devices = None
        with trio.CancelScope(deadline=trio.current_time() + _STOP_SECONDS, shield=True):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(save, "saving the ring", self._checkpoints.save_whole_ring)
                write_press = partial(in_thread, self._record.save_press, press)
                nursery.start_soon(save, "noting a key's press", write_press)
                # The shutdown is about to take the server's picture off the screen.
                with self._tasks.surviving("reading the monitors"):
                    devices = await self._read_devices()
        await self._save(devices)

    async def end(self) -> None:
        """Adds the servers' last lines. Their modes are gone by now, so earlier ones are kept."""
        with trio.move_on_after(_STOP_SECONDS):
            is_first = not await in_thread(self._record.desktop.exists)
            if is_first or self._recorder.servers.current() != []:
                await self._save(await self._read_devices() if is_first else None)

    async def _save_settled(self) -> None:
        """Tries again for what comes too slowly, since a login keeps a machine busy."""
        for attempt, pause in enumerate((0, *USUAL_PAUSES), 1):
            await trio.sleep(pause)
            if self._is_in_incident():
                self._saved = None
                return
            patience = attempt * slowdown()
            if await self._save(await self._read_devices(patience), patience):
                return

    async def _read_devices(self, patience: int = 1) -> Evidence | None:
        """Gives None if the screen is no longer a server's, and an earlier reading says more."""
        when = f"monitors and KMS state, {time.monotonic():.0f} s after boot"
        devices = await present.gather(self._context, [DISPLAY], patience)
        states = [server.state for server in self._recorder.servers.current() or ()]
        has_left = states and all(it.is_over or it == ServerState.SWITCHED_AWAY for it in states)
        if has_left and await in_thread(self._record.desktop.exists):
            return None
        return replace(devices, details=[*devices.details, ("Read", when)])

    async def _save(self, devices: Evidence | None, patience: int = 1) -> bool:
        """Replaces what was saved, or without `devices` only adds the servers' last lines. Says
        whether all of it came in time."""
        async with self._writing:
            saved = await in_thread(self._record.saved_desktop)
            collectors = COMPOSITOR, SOFTWARE, SERVER_LOGS
            user_space = await present.gather(self._context, collectors, patience)
            is_overdue = user_space.is_overdue or bool(devices and devices.is_overdue)
            # A server that has gone meanwhile no longer tells its Mesa.
            servers = self._recorder.servers.current() or []
            has_gone = bool(servers) and all(server.state.is_over for server in servers)
            if saved.details and (has_gone or not devices):
                saved.extend(replace(user_space, details=[], mesa=None))
            else:
                saved = user_space
            if devices:
                labels = {label for label, _ in devices.details}
                saved.details = [row for row in saved.details if row[0] not in labels]
                saved.extend(devices)
            with suppress(OSError):
                await in_thread(self._record.save_desktop, replace(saved, is_overdue=False))
        return not is_overdue
