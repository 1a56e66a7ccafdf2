"""Saves one incident's evidence, the most perishable first.

Every step skips what is already saved, so a capture that one daemon began the next can finish.
"""

import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from datetime import datetime
from typing import BinaryIO

import trio
from trio.to_thread import run_sync as in_thread

from ...detect.grouping import QUIET_NS
from ...errors import FlightrecError
from ...linux import clock
from ...linux.kernel_log import KernelLog
from ...model import Json
from ...model.evidence import Evidence
from ...model.signals import Signal
from ...store.incidents import Incident
from ...store.retention import severity
from ...store.snapshots import Snapshot, SnapshotInfo
from ...units import SECOND
from ..recorder import memory_file
from . import gatherer
from .context import Context
from .dump_copies import DumpCopies
from .folder import Folder
from .gatherer import Gatherer
from .progress import Progress
from .stuck_job import stuck_job_in

AFTERMATH_SECONDS = 3
# A reset loop goes on being counted after this many, now and then, and stops filling the disk.
MOST_SNAPSHOTS = 8
COUNTING_SECONDS = 20


class Capture:
    """run() lasts until the signals have died down, and nothing is left to try again."""

    _dumps: DumpCopies
    _gatherer: Gatherer

    def __init__(self, progress: Progress, context: Context) -> None:
        self.progress, self.group = progress, progress.group
        self._context, self._recorder = context, context.recorder
        self.folder = Folder(context, progress, self._describe, self._wake)
        self.is_listening = True
        self._has_aftermath = self._complete = self._is_worse = self._has_ended = False
        self._snapshots, self._most_snapshots = 0, MOST_SNAPSHOTS
        self._info: SnapshotInfo | None = None
        self._log: KernelLog | None = None
        self._exited: set[tuple[int, ...]] = set()
        self._examined_lead: int | None = None
        # How many of the signals the latest aftermath followed, and how many of those are synced.
        self._followed, self._synced = 0, 0.0
        self._change = trio.Event()

    def take_over(self, incident: Incident) -> None:
        """Goes on in the directory that an earlier daemon began."""
        self.folder.reopen(incident)
        self._snapshots = len(incident.pieces("snapshot"))
        self._most_snapshots = max(MOST_SNAPSHOTS, self._snapshots + 1)
        if incident.manifest["complete"]:
            self._has_aftermath, self._followed = True, incident.manifest["signal_count"]

    def add(self, signal: Signal) -> None:
        before = self.severity()
        self.group.add(signal)
        # A hang after an hour of underruns is owed all that a hang alone would get.
        if self.severity() > before:
            self._most_snapshots, self._is_worse = self._snapshots + MOST_SNAPSHOTS, True
        self._wake()

    def include(self, evidence: Evidence) -> None:
        """For what only the source of a signal knows."""
        self.progress.findings.extend(evidence)

    def severity(self) -> int:
        return severity({"kind": self.group.verdict.kind, "glitch": self.group.is_glitch})

    async def stored(self) -> str:
        """The incident's ID, once its ring is synced."""
        return await self._id_once(lambda: bool(self.folder.id))

    async def synced(self) -> str:
        """The incident's ID, once all that the signals so far call for is synced."""
        signals = self.group.verdict.signal_count
        return await self._id_once(lambda: self._synced >= signals)

    async def _id_once(self, is_done: Callable[[], bool]) -> str:
        await self._until(lambda: is_done() or bool(self.folder.failure) or self._has_ended)
        if not is_done() and self.folder.failure:
            raise self.folder.failure
        return self.folder.id

    def _wake(self) -> None:
        self._change.set()
        self._change = trio.Event()

    async def _until(self, is_true: Callable[[], bool]) -> None:
        while not is_true():
            await self._change.wait()

    async def run(self) -> None:
        try:
            with ExitStack() as resources:
                async with trio.open_nursery() as beside:
                    parts = self._context, self.progress, self.folder, beside
                    self._dumps, self._gatherer = DumpCopies(*parts, self._settle), Gatherer(*parts)
                    beside.start_soon(self._follow_dumps)
                    beside.start_soon(self._follow_process)
                    await self._capture(resources)
            self.progress.is_open = False
            await self.folder.save_manifest()
        except* OSError:
            # The folder has reported the cause, or the incident was removed.
            pass
        self._has_ended, self.progress.is_open = True, False
        self._wake()
        # If it failed, the rest of this hang's signals would fail in the same way.
        while self.is_listening and await self._next_signal():
            self._followed = self.group.verdict.signal_count
        self.is_listening = False

    async def _capture(self, resources: ExitStack) -> None:
        aftermath_at = trio.current_time() + AFTERMATH_SECONDS
        if not self.folder.id:
            await self._save_first_snapshot()
        try:
            self._log = resources.enter_context(closing(KernelLog()))
        except FlightrecError as error:
            self.progress.missing["log"] = f"kernel log: {error.cause}"
        await self._save_log()
        await self._save_findings()
        await self._gatherer.save_once(gatherer.SYSTEM)
        await self._save_tasks()

        if self._has_aftermath:
            await self._settle()
        else:
            await self._save_aftermath(aftermath_at)
        while await self._next_signal():
            is_spent = self._snapshots >= self._most_snapshots
            if is_spent and self.group.verdict.kind != "hang":
                # Later ones open incidents of their own, as far as their rate limit allows.
                break
            pause = COUNTING_SECONDS if is_spent else AFTERMATH_SECONDS
            await self._save_aftermath(trio.current_time() + pause)
        self.is_listening = False
        await self._settle()
        self._wake()

    async def _follow_dumps(self) -> None:
        """Looks for dumps once the ring is saved, and whenever the kernel announces one."""
        await self._until(lambda: bool(self.folder.id))
        while self.is_listening:
            self._dumps.look()
            await self._until_changed(lambda: self.group.dumps_announced)

    async def _until_changed(self, value: Callable[[], object]) -> None:
        before = value()
        await self._until(lambda: value() != before or not self.is_listening)

    async def _follow_process(self) -> None:
        verdict, progress = self.group.verdict, self.progress
        while self.is_listening:
            await self._gatherer.save_process()
            await self._until(
                lambda: verdict.pid not in (None, progress.examined_pid) or not self.is_listening
            )

    async def _next_signal(self) -> bool:
        """Waits for a signal that no aftermath has followed, until they have died down."""
        verdict = self.group.verdict
        quiet_in = (self.group.latest + QUIET_NS - time.monotonic_ns()) / SECOND
        with trio.move_on_after(0 if verdict.kind == "requested" else max(quiet_in, 0)):
            await self._until(lambda: verdict.signal_count > self._followed)
        return verdict.signal_count > self._followed

    async def _save_aftermath(self, when: float) -> None:
        if self._has_aftermath:
            self._has_aftermath = False
            await self._settle()
        await _first_of(
            lambda: trio.sleep_until(when),
            lambda: self._until(lambda: self._is_worse),
            self._context.stopping.wait,
        )
        # What has just got worse is saved at once, and then has an aftermath of its own.
        is_worse, self._is_worse = self._is_worse, False
        signals, was_spent = (
            self.group.verdict.signal_count,
            self._snapshots >= self._most_snapshots,
        )
        await self._save_snapshot()
        # i915 announces a hang before its error state is ready, and then nothing more.
        self._dumps.look()
        await self._save_findings()
        await self._save_tasks()
        if not is_worse:
            if not was_spent:
                await self._save_surroundings()
            self._has_aftermath, self._followed = True, signals
        await self._settle()

    async def _settle(self) -> None:
        """Saves the manifest, and tells everyone if the incident is now complete."""
        self._complete = is_complete = self._has_aftermath and not self._dumps.is_busy
        followed = self._followed if self.is_listening else math.inf
        await self.folder.save_manifest()
        if not is_complete:
            return
        # Once, and again only if it has grown worse.
        if self.severity() > self.progress.announced and not self._is_worse and self._has_aftermath:
            self.progress.announced = self.severity()
            self._context.announcer.announce(self.folder.directory, self.folder.manifest())
            self._recorder.state.save()
        self._synced = max(self._synced, followed)
        self._wake()

    async def _save_first_snapshot(self) -> None:
        snapshot = self._snapshot_in_memory()
        if not snapshot:
            snapshot, self._info = await self._recorder.snapshot()
        with snapshot:
            await self.folder.create(snapshot)
            self._snapshots = 1
            self._wake()
            await self._find_stuck_job(snapshot)

    def _snapshot_in_memory(self) -> BinaryIO | None:
        """Opens the ring that an earlier daemon held for the disk."""
        with suppress(OSError):
            if self.folder.stand_in:
                return (self.folder.stand_in / "snapshot-0").open("rb")
        return None

    async def _save_snapshot(self) -> None:
        if self._snapshots >= self._most_snapshots:
            missing = self.progress.missing
            missing["aftermath"] = "some of the aftermath: the signals went on too long"
            return
        snapshot, self._info = await self._recorder.snapshot(after=self._info)
        with snapshot:
            await self.folder.add(f"snapshot-{self._snapshots}", "snapshot", snapshot)
            await self._find_stuck_job(snapshot)
        self._snapshots += 1
        await self._save_log()

    async def _find_stuck_job(self, file: BinaryIO) -> None:
        """Finds the stuck job again whenever a new signal has come to lead the incident."""
        snapshot = await in_thread(Snapshot.read, file)
        self._exited.update(map(tuple, snapshot.info.activity.get("exited", ())))
        lead_time = self.group.lead_time
        if lead_time == self._examined_lead or lead_time > snapshot.info.time:
            return
        self._examined_lead = lead_time
        if job := await in_thread(stuck_job_in, snapshot, self.group):
            self.progress.stuck_job = list(job.key)
            self.progress.stuck_owner = [job.owner.pid, job.owner.born]
            if job.owner.pid:
                self.group.infer(job.owner.name, job.owner.pid)
                self._wake()

    async def _save_log(self) -> None:
        number = self._snapshots - 1
        if not self._log or (name := f"kernel-log-{number}") in self.folder.pieces:
            return
        records = self._log.records(clock.stamp_now(self._recorder.log_clock.samples))
        if not number:
            boot = self._context.storage.store.boot_record(self._recorder.boot_id)
            records = boot.from_boot(records)
        with memory_file() as lines:
            await in_thread(lines.writelines, records)
            await self.folder.add(name, "kernel-log", lines, snapshot=f"snapshot-{number}")

    async def _save_findings(self) -> None:
        if self.progress.findings != Evidence():
            findings, self.progress.findings = self.progress.findings, Evidence()
            number = sum(name.startswith("findings-") for name in self.folder.pieces)
            await self.folder.add_json(f"findings-{number}.json", "evidence", vars(findings))

    async def _save_tasks(self) -> None:
        if not self.group.is_glitch:
            await self._gatherer.save_once(gatherer.TASKS)

    async def _save_surroundings(self) -> None:
        """After the aftermath, by when a reset has ended and the compositor has had its say."""
        is_news = self.severity() > self.progress.announced
        for name in (gatherer.DEVICES, gatherer.CLIENTS):
            await (self._gatherer.save if is_news else self._gatherer.save_once)(name)
        await self._gatherer.save_process()
        await self._gatherer.save(gatherer.USER_SPACE)

    def _describe(self) -> Json:
        verdict, progress = self.group.verdict, self.progress
        is_gone = bool(verdict.pid) and not os.path.exists(f"/proc/{verdict.pid}")
        if progress.stuck_owner and verdict.process_role == "inferred":
            is_gone |= tuple(progress.stuck_owner) in self._exited
        start = datetime.fromtimestamp((self.group.start + progress.to_wall_time) / SECOND)
        return {
            "time": start.astimezone().isoformat(),
            "monotonic_time": self.group.start,
            "slept": progress.slept,
            "latest_signal_time": self.group.latest,
            "lead_signal_time": self.group.lead_time,
            "stuck_job": progress.stuck_job,
            "boot_id": self._recorder.boot_id,
            "kernel": os.uname().release,
            "uid": progress.uid,
            "mesa": progress.mesa,
            **asdict(verdict),
            "glitch": self.group.is_glitch,
            "process_exited": is_gone and verdict.kind != "requested",
            "complete": self._complete,
        }


async def _first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    async def end_after(wait: Callable[[], Awaitable[object]]) -> None:
        await wait()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for wait in waits:
            nursery.start_soon(end_after, wait)
