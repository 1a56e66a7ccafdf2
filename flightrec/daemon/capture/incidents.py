"""Sends each signal to the incident that it belongs to, and decides which incidents are stored."""

import math
from contextlib import suppress

from ...detect.grouper import Grouper, Placed
from ...detect.grouping import Group
from ...errors import FlightrecError
from ...linux import crash_dumps
from ...linux.crash_dumps import CrashDump
from ...model.evidence import Evidence, Unit
from ...model.incident import Kind, ProcessRole
from ...model.signals import Signal, Weight
from .. import clock
from ..rate_limit import RateLimit
from .context import Context
from .dump_copies import is_wanted
from .progress import Progress
from .record import Record
from .steps import Capture

# Each holds a copy of the ring until it is on disk.
MOST_OPEN_REQUESTS = 16
# A capture that itself kills the daemon must not do so for good.
MOST_RESUMPTIONS = 8


class Incidents:
    """Takes every source's signals, and owns the rate limits and the captures that are running.

    Every signal is grouped, and tells its GPU's health. The limits decide only what is stored.
    """

    def __init__(self, context: Context) -> None:
        self.context, self._records = context, context.records
        self._state, self._recoveries = context.recorder.state, context.recoveries
        # By the key of their record.
        self._captures: dict[str, Capture] = {}
        self._grouper = Grouper[None](crash_dumps.is_held)
        # By signature. Hangs and requests have no limit.
        self._glitch_limit = RateLimit(burst=1, seconds_each=3600)
        self._failure_limit = RateLimit(burst=5, seconds_each=600)

    def report(
        self,
        signal: Signal,
        *,
        uid: int | None = None,
        unit: Unit | None = None,
        findings: Evidence | None = None,
    ) -> Record | None:
        """Returns the incident that the signal is now part of, if any.

        `uid` is who asked for it, and `findings` are what only the signal's source knows.
        """
        if signal.kind == Kind.REQUESTED and len(self._captures) >= MOST_OPEN_REQUESTS:
            raise FlightrecError("too many incidents are being stored", "Try again shortly.")
        for group in list(self._grouper.open):
            if not (known := self._records.with_group(group)) or known.is_removed:
                self._grouper.close(group)
        records = [self._follow(placed, uid) for placed in self._grouper.take(signal, None)]
        if own := records[-1] if records else None:
            own.attach(findings, unit)
        for record in filter(None, records):
            self._capture_if_due(record)
        return own

    def _follow(self, placed: Placed, uid: int | None) -> Record | None:
        """Gives the group of a signal its record, and admits that if its limit allows."""
        signal, record = placed.signal, self._records.with_group(placed.group)
        if record:
            self._note(record, signal)
        elif placed.group:
            record = self._new(Progress(placed.group, self.context.recorder.boot_id, uid))
        is_outcome = signal.weight == Weight.FOLLOW_UP and signal.outcome
        hang = self._recoveries.awaiting(signal) if is_outcome else None
        if hang and not (record and record.key == hang):
            self.conclude(hang, signal)
        if record and not record.progress.admitted_as:
            is_news = placed.is_news or signal.kind == Kind.REQUESTED
            self._apply_limit(record, signal, is_news=is_news)
        return record

    def _capture_if_due(self, record: Record) -> None:
        if record.progress.admitted_as and not record.is_open:
            record.take_servers(self.context.recorder.servers.current())
            self._start(record)
            self._state.save()

    def _new(self, progress: Progress) -> Record:
        context = self.context
        record = Record(progress, context.storage, self._state, context.housekeeping.make_room)
        self._records.add(record)
        self._recoveries.note(record.key, record.group)
        return record

    def _note(self, record: Record, signal: Signal) -> None:
        if signal.process_role in (ProcessRole.SERVER, ProcessRole.UNIT):
            record.take_servers(self.context.recorder.servers.current())
        record.note_news()
        if capture := self._captures.get(record.key):
            capture.note(signal)
        self._recoveries.note(record.key, record.group)
        self._records.save_soon()

    def _apply_limit(self, record: Record, signal: Signal, *, is_news: bool) -> None:
        """Lets an incident be stored, or else counts it on the latest of its kind that was.

        One that was refused gets another chance whenever it turns out to be something else.
        """
        counter = self._records.with_key(record.progress.counted_on)
        if is_news or not counter or counter.is_removed:
            # What only has a new name is counted anew. What led to something else stays counted.
            if counter and counter.verdict.kind == signal.kind:
                record.count_on(counter, 0)
            signature = Group.of(signal).verdict.signature if is_news else record.verdict.signature
            limit = self._glitch_limit if signal.is_glitch else self._failure_limit
            is_refused = signal.kind not in (Kind.HANG, Kind.REQUESTED) and limit.spend(signature)
            if not is_refused or not (counter := self._records.latest_like(signature)):
                record.admit(signature)
                return
        record.count_on(counter, record.verdict.count)
        self._records.save_soon()

    def store_unresolved(self) -> None:
        """Stores the last failure that its limit refused, if that may be why someone gives up."""
        refused = [
            it for it in self._records if it.progress.counted_on and not it.verdict.is_glitch
        ]
        for record in refused[-1:]:
            is_frozen = record.verdict.kind == Kind.DISPLAY and not record.group.outcome
            if is_frozen or not record.group.is_quiet(clock.now()):
                if counter := self._records.with_key(record.progress.counted_on):
                    record.count_on(counter, 0)
                record.admit(record.verdict.signature)
                self._capture_if_due(record)

    def prolong(self, key: str, until: int) -> None:
        """Keeps an incident open to more signals, because its failure is still under way."""
        if (record := self._records.with_key(key)) and not record.group.is_quiet(clock.now()):
            record.prolong(until)

    def conclude(self, key: str, ending: Signal) -> None:
        """Gives an outcome to the incident that it is known to belong to, however late it comes."""
        if record := self._records.with_key(key):
            record.group.add(ending)
            self._note(record, ending)
            self.context.tasks.start("saving counts", self._records.flush)
        else:
            self._recoveries.conclude(key, ending)

    def _start(self, record: Record) -> None:
        record.open()
        self._captures[record.key] = capture = Capture(record, self.context)
        self.context.tasks.start("capturing an incident", self._run, record, capture)

    async def _run(self, record: Record, capture: Capture) -> None:
        followed = math.inf
        with self.context.tasks.surviving("a capture's steps"), record.capturing():
            followed = await capture.run()
        if record.verdict.signal_count > followed:
            # A signal came while the capture was ending.
            self._start(record)
            return
        del self._captures[record.key]
        record.close()
        await self._records.flush()
        if record.id:
            await self.context.housekeeping.trim()

    async def resume(self) -> None:
        """Carries on where an earlier daemon of this boot left off. Call before any signal."""
        left = await self._records.left_by_last_daemon(self.context.recorder.boot_id)
        for progress, stored, stand_in in left:
            record = self._new(progress)
            record.take_over(stored, stand_in)
            self._grouper.adopt(record.group, None)
            await record.drop_stand_in()
            if not progress.counted_on:
                record.admit(progress.admitted_as or record.verdict.signature)
            if progress.is_stored and not stored:
                record.note_removal()
            if record.is_open and (record.is_removed or progress.times_resumed > MOST_RESUMPTIONS):
                record.close()
        self._state.list_captures = self._records.ahead_of_disk
        for record in (record for record in self._records if record.is_open):
            self._start(record)
        self._state.save()
        await self._records.flush()
        self.context.dumps.release_copied(set(self._records.copied_dumps()))

    def accounts_for(self, dump: CrashDump, identity: str) -> bool:
        """Says whether some incident has this crash dump, or will take it."""

        def will_look(record: Record) -> bool:
            is_quiet = record.group.is_quiet(clock.now())
            return record.is_open and not (is_quiet and record.progress.is_complete)

        return identity in self._records.copied_dumps() or any(
            identity in record.progress.dumps or (will_look(record) and is_wanted(record, dump))
            for record in self._records
        )

    def hurry(self) -> None:
        """Makes every capture, open or to come, wait for nothing that it can do without."""
        self.context.storage.stopping.set()
        for record in self._records:
            record.changes.notify()

    async def finish(self) -> None:
        """Returns once all that the signals so far call for is saved, or the disk has refused."""
        # A flood of signals never ends, so a capture is waited for again only if it grows worse.
        done: set[tuple[Record, int]] = set()
        while owed := {(it, it.verdict.severity) for it in self._records if it.is_open} - done:
            for record, _ in owed:
                with suppress(FlightrecError):
                    await record.synced()
            done |= owed
        await self._records.flush()
