"""Saves an incident's snapshots of the ring, each with the kernel log up to it."""

from contextlib import suppress
from typing import BinaryIO

from trio.to_thread import run_sync as in_thread

from ...activity.model import Job
from ...linux import clock
from ...linux.kernel_log import KernelLog
from ...model.incident import Piece, Role
from ...model.snapshot import SnapshotInfo
from ...store.snapshots import Snapshot
from ..recorder import memory_file
from .context import Context
from .record import FIRST_SNAPSHOT, Record
from .stuck_job import stuck_job_in

# How many snapshots the start of a run of failures gets, and how many new sorts of signal bring.
MOST_SNAPSHOTS, MOST_FOR_NEWS = 8, 8
_MIDDLE = "the middle of this run of failures: it went on too long, so its start and end were kept"


class Snapshots:
    """Owns one capture's allowance of snapshots, and its place in the ring and the kernel log.

    Once the allowance is used up, each snapshot is provisional: the next one replaces it. So a run
    of failures has its end saved as well as its start, and cannot fill the disk.
    """

    def __init__(self, context: Context, record: Record) -> None:
        self._recorder, self._store, self._record = context.recorder, context.storage.store, record
        self._most, self._left_for_news = max(MOST_SNAPSHOTS, self._kept + 1), MOST_FOR_NEWS
        # The latest snapshot that stays, and the kernel log from where that snapshot's ends.
        self._latest_kept: SnapshotInfo | None = None
        self._log: KernelLog | None = None
        self._needs_log = f"kernel-log-{self._latest_number}" not in record.pieces
        # The lead signal whose stuck job was looked for, that job, and who has gone.
        self._examined_lead: int | None = None
        self._stuck_job: Job | None = None
        self._exited: set[tuple[int, int]] = set()
        self._unexamined: str | None = None

    @property
    def _numbers(self) -> list[int]:
        pieces = (piece for piece in self._record.pieces.values() if piece.role == Role.SNAPSHOT)
        return [int(piece.name.rpartition("-")[2]) for piece in pieces]

    @property
    def _latest_number(self) -> int:
        return max(self._numbers, default=0)

    @property
    def _kept(self) -> int:
        return len(set(self._numbers) - {self._record.progress.provisional_snapshot})

    @property
    def are_used_up(self) -> bool:
        return self._kept >= self._most

    def allow_all_again(self) -> None:
        self._most = self._kept + MOST_SNAPSHOTS

    def allow_two_more(self) -> None:
        """Makes room for a new sort of signal and its aftermath, unless there have been many."""
        if self._left_for_news:
            self._most, self._left_for_news = self._kept + 2, self._left_for_news - 2

    async def save_first_ring(self) -> None:
        """Creates the incident."""
        if self._record.id:
            return
        if not (file := self._held_in_memory()):
            file, self._latest_kept = await self._recorder.snapshot()
        with file:
            await self._record.create(file)
        self._unexamined = FIRST_SNAPSHOT.name

    def _held_in_memory(self) -> BinaryIO | None:
        """Opens the ring that an earlier try held for the disk."""
        with suppress(OSError):
            if self._record.stand_in:
                return (self._record.stand_in / FIRST_SNAPSHOT.name).open("rb")
        return None

    async def save_next_ring(self) -> None:
        record, is_provisional = self._record, self.are_used_up
        number = self._latest_number + 1 if self._numbers else 0
        file, info = await self._recorder.snapshot(after=self._latest_kept)
        with file:
            await record.add_file(Piece(f"snapshot-{number}", Role.SNAPSHOT), file)
        self._needs_log, self._unexamined = True, f"snapshot-{number}"
        self._latest_kept = self._latest_kept if is_provisional else info
        replaced = record.progress.provisional_snapshot
        record.note_provisional(number if is_provisional else None)
        if replaced is not None:
            # The log that is about to go is the only one that has its lines, until then.
            await self.save_kernel_log()
            record.note_missing("middle", _MIDDLE)
            names = f"snapshot-{replaced}", f"kernel-log-{replaced}"
            await record.save(without=[record.pieces[n] for n in names if n in record.pieces])

    async def save_kernel_log(self) -> None:
        """Saves the lines that go with the latest snapshot, unless they are saved."""
        if not self._needs_log:
            return
        record, number = self._record, self._latest_number
        is_whole, log, self._log = not self._log, self._log or KernelLog(), None
        try:
            records = log.records(clock.stamp_now(self._recorder.log_clock.samples))
            if is_whole:
                records = self._store.boot_record(record.progress.boot_id).from_boot(records)
            with memory_file() as lines:
                await in_thread(lines.writelines, records)
                piece = Piece(
                    f"kernel-log-{number}", Role.KERNEL_LOG, snapshot=f"snapshot-{number}"
                )
                await record.add_file(piece, lines)
            self._needs_log = False
            # Unless these lines are here to stay, the next file begins at the log's start again.
            if number in self._numbers and number != record.progress.provisional_snapshot:
                self._log = log
        finally:
            if not self._log:
                log.close()

    async def save_earlier_rings(self) -> None:
        record, boot = self._record, self._store.boot_record(self._record.progress.boot_id)
        for piece in await in_thread(boot.share_earlier_rings, record.directory):
            if piece.name not in record.pieces:
                await record.list_piece(piece)

    async def find_stuck_job(self) -> None:
        """Looks in the latest snapshot, again whenever a new signal has come to lead."""
        if not self._unexamined:
            return
        record, group = self._record, self._record.group
        snapshot = await in_thread(Snapshot.open, record.directory / self._unexamined)
        if (lead := group.lead.time) != self._examined_lead and lead <= snapshot.info.time:
            self._stuck_job = await in_thread(stuck_job_in, snapshot, group) or self._stuck_job
            self._examined_lead = lead
        if (job := self._stuck_job) and snapshot.info.activity:
            self._exited.update(snapshot.info.activity.get("exited", ()))
            has_exited = (job.owner.pid, job.owner.born) in self._exited
            record.note_stuck_job(job, has_owner_exited=has_exited)
        self._unexamined = None

    def close(self) -> None:
        if self._log:
            self._log.close()
