"""Saves what the next boot will need to report on this one: checkpoints, and the ring at a stop."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from io import BytesIO
from itertools import islice

import trio
from trio.to_thread import run_sync as in_thread

from ...collect import system
from ...durable import copy_into
from ...errors import FlightrecError
from ...linux import clock, gpus
from ...linux.kernel_log import KernelLog
from ...model.snapshot import SnapshotInfo
from ...units import KIB, MIB, SECOND
from ..recorder import News, Recorder
from .storage import Storage

CHECKPOINT_SECONDS = 10
# The budget is a bucket that holds 16 MiB and gains 80 a day. With the one checkpoint that can
# overdraw it, no day of uptime writes more than 100 MiB.
BUCKET_BYTES, BYTES_A_DAY = 16 * MIB, 80 * MIB
# Only a checkpoint that is asked for, as before sleep, may use this much.
_KEPT_FOR_SLEEP = 2 * MIB
# Marks and other subsystems' log lines can come without end, so they leave this much to graphics.
_KEPT_FOR_GRAPHICS = 12 * MIB
# What the file system writes beside the file itself, for two syncs.
_OVERHEAD_BYTES = 32 * KIB
_MOST_IN_A_CHAIN = 100
_LARGEST_CHECKPOINT = 4 * MIB
_MOST_LOG_LINES = 5000
# Drivers load, and a session starts, in the first minutes.
_BOOT_LOG_PAUSES = (0, 20, 100)

log = logging.getLogger(__name__)


class Checkpoints:
    """Owns the boot's checkpoints and their budget, its log from boot, and its last ring."""

    def __init__(self, recorder: Recorder, storage: Storage, *, checkpoints: bool) -> None:
        self._recorder, self._storage, self.is_on = recorder, storage, checkpoints
        self._record = storage.store.boot_record(recorder.boot_id)
        self._has_begun = False
        self._latest: SnapshotInfo | None = None
        self._chain = 0
        self._log: KernelLog | None = None
        self._saved_progress: News | None = None
        self._described: object = None
        self._next_at = trio.current_time() + CHECKPOINT_SECONDS
        self._writing = trio.Lock()

    async def begin(self) -> None:
        def begin() -> None:
            self._storage.store.prepare(self._recorder.boot_id)
            self._record.begin(system.describe(), expects_end=self.is_on)

        try:
            await in_thread(begin)
            self._has_begun = True
        except OSError as error:
            self._storage.failed(error)

    async def keep_boot_log(self) -> None:
        """Maintainers want the log from boot, and after days the kernel has overwritten that."""
        with suppress(OSError, FlightrecError), closing(KernelLog()) as source:
            if await in_thread(self._record.boot_log.exists):
                return
            records: list[bytes] = []
            for pause in _BOOT_LOG_PAUSES:
                await trio.sleep(pause)
                unread = source.records(clock.stamp_now(self._recorder.log_clock.samples))
                if new := await in_thread(list, islice(unread, _MOST_LOG_LINES - len(records))):
                    records += new
                    await in_thread(copy_into, self._record.boot_log, BytesIO(b"".join(records)))

    def is_due(self) -> bool:
        if not self.is_on or trio.current_time() < self._next_at or self._writing.locked():
            return False
        news, saved = self._recorder.news(), self._saved_progress
        is_of_graphics = not saved or news.of_graphics != saved.of_graphics
        kept = _KEPT_FOR_SLEEP if is_of_graphics else _KEPT_FOR_GRAPHICS
        return news != saved and self._budget() > kept

    def has_system_changed(self) -> bool:
        """Says, once for each change, whether the kernel's taint or the GPUs are different."""
        earlier, self._described = self._described, (system.taint_bits(), gpus.cards())
        return earlier != self._described

    async def update_system(self) -> None:
        await in_thread(lambda: self._record.update_system(system.describe()))

    async def checkpoint(self) -> FlightrecError | None:
        """Returns what kept it from being written."""
        async with self._writing:
            if not self.is_on or self._recorder.news() == self._saved_progress:
                return None
            if self._budget() <= 0:
                return FlightrecError("checkpoints have used up their budget", "Try again later.")
            self._next_at = trio.current_time() + CHECKPOINT_SECONDS
            refusals = self._storage.refusals
            try:
                await in_thread(self._storage.retention.require_room, _LARGEST_CHECKPOINT)
                if not self._has_begun:
                    await self.begin()
                await self._write_checkpoint()
            except OSError as error:
                # The chain has a hole now, so the next one starts anew.
                self._chain = 0
                return self._storage.failed(error)
            self._storage.works(refusals)
            return None

    async def save_whole_ring(self) -> None:
        """Begins a new chain with the routine messages too. The budget does not hold this up."""
        async with self._writing:
            self._chain = 0
            try:
                if self.is_on:
                    await self._write_checkpoint(rare_only=False)
            except OSError as error:
                self._storage.failed(error)

    async def _write_checkpoint(self, *, rare_only: bool = True) -> None:
        is_whole = self._chain % _MOST_IN_A_CHAIN == 0
        if is_whole:
            self._latest = None
            self._reopen_log()
        progress = self._recorder.news()
        lines = await in_thread(self._read_log, _MOST_LOG_LINES, is_whole)
        file, self._latest = await self._recorder.snapshot(
            self._latest, log=lines, rare_only=rare_only
        )
        with file:
            time_taken = self._latest.time
            size = await in_thread(
                lambda: self._record.add_checkpoint(time_taken, file, is_whole=is_whole)
            )
        self._spend(size + _OVERHEAD_BYTES if rare_only else 0)
        self._chain += 1
        self._saved_progress = progress

    def _reopen_log(self) -> None:
        if self._log:
            self._log.close()
        self._log = None
        with suppress(FlightrecError):
            self._log = KernelLog()

    def _read_log(self, most: int | None, from_boot: bool) -> Iterable[bytes]:
        until = clock.stamp_now(self._recorder.log_clock.samples)
        newest = deque(self._log.records(until) if self._log else (), most)
        return list(self._record.from_boot(newest)) if from_boot else newest

    def _budget(self) -> float:
        owed_ns = max(self._recorder.state.budget_full_at - time.monotonic_ns(), 0)
        return BUCKET_BYTES - owed_ns / (86400 * SECOND) * BYTES_A_DAY

    def _spend(self, size: int) -> None:
        state = self._recorder.state
        since = max(state.budget_full_at, time.monotonic_ns())
        state.budget_full_at = since + size * 86400 * SECOND // BYTES_A_DAY

    async def end(self) -> None:
        """Saves the ring at every stop, as the daemon cannot tell a shutdown from any other."""
        try:
            await self._save_ring()
        except OSError as error:
            log.warning("cannot save the ring: %s", error.strerror)
        with suppress(OSError):
            await in_thread(self._record.end)

    async def _save_ring(self) -> None:
        self._reopen_log()
        lines = await in_thread(self._read_log, None, True)
        file, _ = await self._recorder.snapshot(log=lines)
        with file:
            await in_thread(self._storage.retention.require_room, file.seek(0, os.SEEK_END))
            await in_thread(self._record.save_shutdown, file)
