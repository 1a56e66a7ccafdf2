"""Saves one incident's evidence, the most perishable first (docs/reference/storage.md).

Every step skips what is already saved, so a capture that one daemon began the next can finish.
"""

import math
import time
from collections.abc import Callable
from contextlib import closing

import trio

from ...collect.table import When
from ...detect.grouping import QUIET_NS
from ...model.incident import Kind
from ...model.signals import Signal
from ...units import SECOND
from .context import Context
from .dump_copies import DumpCopies
from .folder import Folder
from .gatherer import Gatherer
from .snapshots import Snapshots

AFTERMATH_SECONDS = 3
# How often a reset loop's count is saved, once it has had all its snapshots.
COUNTING_SECONDS = 20


class Capture:
    """Saves one incident, step by step."""

    _dumps: DumpCopies
    _evidence: Gatherer

    def __init__(self, folder: Folder, context: Context) -> None:
        self.folder, self.progress, self.group = folder, folder.progress, folder.progress.group
        self.is_listening = True
        self._context, self._changes = context, folder.changes
        self._snapshots = Snapshots(context, folder)
        self._has_aftermath, self._is_worse = bool(folder.signals_saved), False
        # How many of the signals the latest aftermath followed, and how many of those are synced.
        self._followed, self._synced = folder.signals_saved, 0.0

    async def _steps(self) -> None:
        aftermath_at = trio.current_time() + AFTERMATH_SECONDS
        await self._snapshots.save_first_ring()
        await self._snapshots.save_kernel_log()
        await self._evidence.save_findings()
        await self._evidence.save_system()
        await self._evidence.save(When.AT_ONCE)
        await self._snapshots.save_earlier_rings()
        if not self._has_aftermath:
            await self._save_aftermath(aftermath_at)
        await self._settle()
        while await self._next_signal():
            is_spent = self._snapshots.are_used_up
            if is_spent and self.group.verdict.kind != Kind.HANG:
                # Later ones open incidents of their own, as far as their rate limit allows.
                break
            next_at = trio.current_time() + (COUNTING_SECONDS if is_spent else AFTERMATH_SECONDS)
            if self._has_aftermath:
                self._has_aftermath = False
                await self._settle()
            await self._save_aftermath(next_at)
            await self._settle()
        self.is_listening = False
        await self._settle()
        self._changes.notify()

    async def _save_aftermath(self, when: float) -> None:
        with trio.move_on_at(when):
            await self._changes.until(lambda: self._is_worse or self._context.stopping.is_set())
        # What has just got worse is saved at once, and then has an aftermath of its own.
        is_worse, self._is_worse = self._is_worse, False
        signals, was_spent = self.group.verdict.signal_count, self._snapshots.are_used_up
        await self._snapshots.save_next_ring()
        await self._snapshots.save_kernel_log()
        # i915 announces a hang before its error state is ready, and then nothing more.
        self._dumps.look()
        await self._evidence.save_findings()
        await self._evidence.save(When.AT_ONCE)
        if is_worse:
            return
        if not was_spent:
            await self._evidence.save(When.AFTER_RESET)
            await self._evidence.save(When.PROCESS_NAMED)
            await self._evidence.save(When.EACH_AFTERMATH)
            await self._evidence.save(When.SERVER)
            await self._evidence.save(When.ONCE_RECOVERED)
        self._has_aftermath, self._followed = True, signals

    async def _follow_dumps(self) -> None:
        """Copies crash dumps beside the steps, once the ring is saved and when more are made."""
        await self._changes.until(lambda: bool(self.folder.id))
        while self.is_listening:
            self._dumps.look()
            await self._until_changed(lambda: self.group.dumps_announced)

    async def _follow_process(self) -> None:
        """Examines a process beside the steps, as soon as it is named."""
        verdict, progress = self.group.verdict, self.progress
        while self.is_listening:
            await self._evidence.save(When.PROCESS_NAMED)
            await self._changes.until(
                lambda: verdict.pid not in (None, progress.examined_pid) or not self.is_listening
            )

    async def _follow_servers(self) -> None:
        """Reads a display server's logs beside the steps, before its successor replaces them."""
        progress = self.progress
        while self.is_listening:
            await self._evidence.save(When.SERVER)
            await self._changes.until(
                lambda: (
                    progress.server_failures != progress.examined_failures or not self.is_listening
                )
            )

    async def run(self) -> None:
        """Lasts until the signals have died down, and nothing is left to try again."""
        try:
            with closing(self._snapshots):
                async with trio.open_nursery() as beside:
                    self._dumps = DumpCopies(self._context, self.folder, beside, self._settle)
                    self._evidence = Gatherer(self._context, self.folder, beside)
                    beside.start_soon(self._follow_dumps)
                    beside.start_soon(self._follow_process)
                    beside.start_soon(self._follow_servers)
                    await self._steps()
            self.progress.is_open = False
            await self.folder.save_manifest()
        except* OSError:
            # The folder has reported the cause, or the incident was removed.
            pass
        self.progress.is_open = False
        self._changes.notify()
        # If it failed, the rest of this hang's signals would fail in the same way.
        while self.is_listening and await self._next_signal():
            self._followed = self.group.verdict.signal_count
        self.is_listening = False

    def add(self, signal: Signal) -> None:
        before = self.group.verdict.severity
        self.group.add(signal)
        # A hang after an hour of underruns is owed all that a hang alone would get.
        if self.group.verdict.severity > before:
            self._snapshots.allow_more()
            self._is_worse = True
        self._changes.notify()

    async def stored(self) -> str:
        """Gives the incident's ID once its ring is synced."""
        return await self._id_once(lambda: bool(self.folder.id))

    async def synced(self) -> str:
        """Gives the incident's ID once all that the signals so far call for is synced."""
        signals = self.group.verdict.signal_count
        return await self._id_once(lambda: self._synced >= signals)

    async def _id_once(self, is_done: Callable[[], bool]) -> str:
        folder, progress = self.folder, self.progress
        await self._changes.until(lambda: is_done() or bool(folder.failure) or not progress.is_open)
        if not is_done() and folder.failure:
            raise folder.failure
        return folder.id

    async def _until_changed(self, value: Callable[[], object]) -> None:
        before = value()
        await self._changes.until(lambda: value() != before or not self.is_listening)

    async def _next_signal(self) -> bool:
        """Waits for a signal that no aftermath has followed, until they have died down."""
        group, verdict = self.group, self.group.verdict
        while verdict.signal_count <= self._followed and not group.stands_alone:
            if (quiet_in := (group.latest + QUIET_NS - time.monotonic_ns()) / SECOND) <= 0:
                break
            with trio.move_on_after(quiet_in):
                await self._changes.until(lambda: verdict.signal_count > self._followed)
        await trio.lowlevel.checkpoint()
        return verdict.signal_count > self._followed

    async def _settle(self) -> None:
        """Saves the manifest, and tells everyone if the incident is now complete."""
        progress, verdict = self.progress, self.group.verdict
        progress.is_complete = is_complete = self._has_aftermath and not self._dumps.is_busy
        followed = self._followed if self.is_listening else math.inf
        await self.folder.save_manifest()
        if not is_complete:
            return
        # Once, and again only if it has grown worse.
        if verdict.severity > progress.announced and not self._is_worse and self._has_aftermath:
            progress.announced = verdict.severity
            self._context.announcer.announce(self.folder.incident())
            self._context.recorder.state.save()
        self._synced = max(self._synced, followed)
        self._changes.notify()
