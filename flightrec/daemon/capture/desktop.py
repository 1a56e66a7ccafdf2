"""Keeps in the boot's record what a live report has of the desktop, for when the boot is over."""

import time
from contextlib import suppress
from dataclasses import replace

import trio
from trio.to_thread import run_sync as in_thread

from ...collect.table import COMPOSITOR, DISPLAY, SERVER_LOGS
from ...model.servers import Key, Press
from ...units import SECOND
from ..rate_limit import RateLimit
from . import present
from .checkpoints import Checkpoints
from .context import Context

# A server has set its modes after this long, and a program that only tries them has gone.
SETTLED_NS = 10 * SECOND
# Where servers are not watched, a session is taken to have begun after this long.
_SESSION_NS = 120 * SECOND
# Of keys that are pressed in a row, the first finds the machine as it was.
_RUN_NS = 60 * SECOND
_STOP_SECONDS = 12


class Desktop:
    def __init__(self, context: Context, checkpoints: Checkpoints, nursery: trio.Nursery) -> None:
        self._context, self._checkpoints, self._nursery = context, checkpoints, nursery
        self._recorder, self._storage = context.recorder, context.storage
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
        seen = (pids, state.hotplugs) if pids or is_unwatched else self._saved
        if seen != self._seen:
            self._seen, self._changed_at = seen, now
        # During an incident, a read could only join those that are stuck.
        is_due = seen != self._saved and now - self._changed_at >= SETTLED_NS
        is_due &= self._checkpoints.is_on and not self._storage.busy
        if is_due and not self._limit.spend("change"):
            self._saved = seen
            self._nursery.start_soon(self._save)

    def note_press(self, key: Key) -> None:
        now, earlier = time.monotonic_ns(), self._pressed_at
        self._pressed_at = now
        self._recorder.state.remark(f"{key.text} was pressed", "key")
        if (earlier is None or now - earlier > _RUN_NS) and not self._limit.spend(key):
            self._nursery.start_soon(
                self._save_press, Press(key, now, self._recorder.servers.current())
            )

    async def _save_press(self, press: Press) -> None:
        with trio.CancelScope(deadline=trio.current_time() + _STOP_SECONDS, shield=True):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._checkpoints.save_whole_ring)
                with suppress(OSError):
                    await in_thread(self._record.save_press, press)
        await self._save()

    async def end(self) -> None:
        """Adds the servers' last lines. Their modes are gone by now, so earlier ones are kept."""
        with trio.move_on_after(_STOP_SECONDS):
            is_first = not self._record.desktop.exists()
            if is_first or self._recorder.servers.current() != []:
                await self._save(with_devices=is_first)

    async def _save(self, *, with_devices: bool = True) -> None:
        async with self._writing:
            saved, now = await in_thread(self._record.saved_desktop), time.monotonic_ns()
            devices = await present.gather(self._context, [DISPLAY] if with_devices else [])
            user_space = await present.gather(self._context, [COMPOSITOR, SERVER_LOGS])
            # A shutdown may have taken the server and its modes away meanwhile.
            servers = self._recorder.servers.current() or []
            has_gone = bool(servers) and all(server.state.is_over for server in servers)
            if saved.details and (has_gone or not with_devices):
                saved.extend(replace(user_space, details=[], mesa=None))
            else:
                when = f"monitors and KMS state, {now / SECOND:.0f} s after boot"
                saved = user_space
                saved.extend(replace(devices, details=[*devices.details, ("Read", when)]))
            with suppress(OSError):
                await in_thread(self._record.save_desktop, saved)
