"""Saves an incident's snapshots of the ring, each with the kernel log up to it."""

from contextlib import suppress
from typing import BinaryIO

from trio.to_thread import run_sync as in_thread

from ...errors import FlightrecError
from ...linux import clock
from ...linux.kernel_log import KernelLog
from ...model.incident import Piece, Role
from ...model.snapshot import SnapshotInfo
from ...store.snapshots import Snapshot
from ..recorder import memory_file
from .context import Context
from .folder import FIRST_SNAPSHOT, Folder
from .stuck_job import stuck_job_in

# A reset loop goes on being counted after this many, now and then, and stops filling the disk.
MOST_SNAPSHOTS = 8


class Snapshots:
    def __init__(self, context: Context, folder: Folder) -> None:
        self._recorder, self._store = context.recorder, context.storage.store
        self._folder, self._progress = folder, folder.progress
        self._most = max(MOST_SNAPSHOTS, self._count + 1)
        self._latest: SnapshotInfo | None = None
        self._log: KernelLog | None = None
        # The lead signal whose stuck job was looked for, that job's owner, and who has gone.
        self._examined_lead: int | None = None
        self._stuck_owner: tuple[int, int] | None = None
        self._exited: set[tuple[int, int]] = set()

    @property
    def _count(self) -> int:
        return sum(piece.role == Role.SNAPSHOT for piece in self._folder.pieces.values())

    @property
    def are_used_up(self) -> bool:
        return self._count >= self._most

    def allow_more(self) -> None:
        self._most = self._count + MOST_SNAPSHOTS

    async def save_first_ring(self) -> None:
        """Creates the incident, unless an earlier daemon has."""
        if self._folder.id:
            return
        if not (file := self._held_in_memory()):
            file, self._latest = await self._recorder.snapshot()
        with file:
            await self._folder.create(file)
            await self._find_stuck_job(file)

    def _held_in_memory(self) -> BinaryIO | None:
        """Opens the ring that an earlier daemon held for the disk."""
        with suppress(OSError):
            if self._folder.stand_in:
                return (self._folder.stand_in / FIRST_SNAPSHOT.name).open("rb")
        return None

    async def save_next_ring(self) -> None:
        if self.are_used_up:
            missing = self._progress.missing
            missing["aftermath"] = "some of the aftermath: the signals went on too long"
            return
        file, self._latest = await self._recorder.snapshot(after=self._latest)
        with file:
            await self._folder.add(Piece(f"snapshot-{self._count}", Role.SNAPSHOT), file)
            await self._find_stuck_job(file)

    async def save_kernel_log(self) -> None:
        """Saves the lines that go with the latest snapshot, unless they are saved."""
        number = self._count - 1
        if (name := f"kernel-log-{number}") in self._folder.pieces:
            return
        try:
            self._log = self._log or KernelLog()
        except FlightrecError as error:
            self._progress.missing["log"] = f"kernel log: {error.cause}"
            return
        records = self._log.records(clock.stamp_now(self._recorder.log_clock.samples))
        if not number:
            records = self._store.boot_record(self._progress.boot_id).from_boot(records)
        with memory_file() as lines:
            await in_thread(lines.writelines, records)
            await self._folder.add(
                Piece(name, Role.KERNEL_LOG, snapshot=f"snapshot-{number}"), lines
            )

    async def save_earlier_rings(self) -> None:
        folder, record = self._folder, self._store.boot_record(self._progress.boot_id)
        try:
            for piece in await in_thread(record.share_earlier_rings, folder.directory):
                await folder.list_piece(piece)
        except OSError as error:
            self._progress.missing["earlier rings"] = f"the boot's earlier rings: {error.strerror}"

    async def _find_stuck_job(self, file: BinaryIO) -> None:
        """Finds the stuck job again whenever a new signal has come to lead the incident."""
        snapshot, group = await in_thread(Snapshot.read, file), self._progress.group
        if group.lead.time != self._examined_lead and group.lead.time <= snapshot.info.time:
            self._examined_lead = group.lead.time
            if job := await in_thread(stuck_job_in, snapshot, group):
                self._progress.stuck_job, self._stuck_owner = (
                    job.key,
                    (job.owner.pid, job.owner.born),
                )
                if job.owner.pid:
                    group.infer(job.owner.name, job.owner.pid)
                    self._folder.changes.notify()
        if snapshot.info.activity and self._stuck_owner:
            self._exited.update(snapshot.info.activity.get("exited", ()))
            self._progress.has_stuck_owner_exited = self._stuck_owner in self._exited

    def close(self) -> None:
        if self._log:
            self._log.close()
