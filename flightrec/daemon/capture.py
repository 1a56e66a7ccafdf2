"""Saves one incident's evidence, the most perishable first."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from dataclasses import asdict
from datetime import datetime
from functools import partial
from typing import BinaryIO

import trio
from trio.to_thread import run_sync as in_thread

from ..activity.model import Job
from ..collect import clock, system
from ..collect.evidence import Evidence
from ..collect.kernel_log import KernelLog
from ..detect.grouping import QUIET_NS, Group
from ..detect.signals import Signal
from ..errors import FlightrecError
from ..model import Json
from ..report.retention import worth
from ..report.snapshot import Moment
from ..units import SECOND
from .dump_copies import DumpCopies
from .equipment import Equipment
from .folder import Folder
from .recorder import memory_file
from .suspicion import stuck_job_in
from .user_space import UserSpace

AFTERMATH_SECONDS = 3
# A reset loop goes on being counted after this many, now and then, and stops filling the disk.
MOST_SNAPSHOTS = 8
COUNTING_SECONDS = 20
# While the disk refuses, this many captures wait in memory, and try again this often.
MOST_WAITING = 2
DISK_RETRY_SECONDS = 10
_SYSTEM_SECONDS = 5
_TASKS_SECONDS = 15


class Capture:
    """run() lasts until the signals have died down."""

    _moment: Moment

    def __init__(self, first: Signal, uid: int | None, equipment: Equipment) -> None:
        self._equipment, self._recorder = equipment, equipment.recorder
        self.group = Group(first)
        self.folder = Folder(equipment.storage, self._describe)
        self._dumps = DumpCopies(self.folder, self.group, equipment.dumps)
        self._to_wall_time = time.time_ns() - time.monotonic_ns()
        self._facts = {"boot_id": self._recorder.boot_id, "kernel": os.uname().release, "uid": uid}
        self.is_listening = True
        self._complete = False
        self._snapshots, self._most_snapshots = 0, MOST_SNAPSHOTS
        self._log: KernelLog | None = None
        self._findings = Evidence()
        self._stuck: Job | None = None
        self._exited: set[tuple[int, int]] = set()
        self._examined_lead: int | None = None
        self._news, self._worse, self._stored = trio.Event(), trio.Event(), trio.Event()
        self._user_space = UserSpace(
            self.group.verdict, equipment.collectors, self._recorder.boot_id
        )
        self._announced = -1
        self._syncs: list[trio.Event] = []
        self._failure: FlightrecError | None = None

    def add(self, signal: Signal) -> None:
        before = self._worth()
        self.group.add(signal)
        self._news.set()
        self._user_space.verdict_changed()
        # A hang after an hour of underruns is owed all that a hang alone would get.
        if self._worth() > before:
            self._most_snapshots = self._snapshots + MOST_SNAPSHOTS
            self._worse.set()

    def include(self, evidence: Evidence) -> None:
        """For what only the source of a signal knows."""
        self._findings.extend(evidence)

    async def stored(self) -> str:
        """The incident's ID, once its ring is synced."""
        await self._stored.wait()
        if not self.folder.id and self._failure:
            raise self._failure
        return self.folder.id

    async def synced(self) -> str:
        """The incident's ID, once all that the signals so far call for is synced."""
        await self.stored()
        if self.is_listening and not self._failure and (self._news.is_set() or not self._complete):
            self._syncs.append(synced := trio.Event())
            await synced.wait()
        if not self._complete and self._failure:
            raise self._failure
        return self.folder.id

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._user_space.follow_process)
            try:
                with ExitStack() as resources:
                    await self._capture(resources)
            except OSError as error:
                self._note_failure(error)
                # The rest of this hang's signals would fail in the same way.
                while await self._next_signal():
                    pass
            nursery.cancel_scope.cancel()

    def _wake_waiters(self) -> None:
        while self._syncs:
            self._syncs.pop().set()

    async def _capture(self, resources: ExitStack) -> None:
        snapshot, self._moment = await self._recorder.snapshot()
        aftermath_at = trio.current_time() + AFTERMATH_SECONDS
        with snapshot:
            await self._persist(partial(self.folder.create, snapshot))
            self._stored.set()
            await self._find_stuck_job(snapshot)
        self._snapshots = 1
        # So that a restart does not take these log lines for another hang.
        self._recorder.notebook.save()

        try:
            self._log = resources.enter_context(closing(KernelLog()))
        except FlightrecError as error:
            self.folder.missing["log"] = f"kernel log: {error.cause}"
        await self._save_log()
        await self._persist(self._dumps.save)
        await self._save_findings()
        await self._save_system()
        await self._save_tasks()

        await self._save_aftermath(aftermath_at)
        while await self._next_signal():
            is_spent = self._snapshots >= self._most_snapshots
            if is_spent and self.group.verdict.kind != "hang":
                # Later ones open incidents of their own, as far as their rate limit allows.
                break
            pause = COUNTING_SECONDS if is_spent else AFTERMATH_SECONDS
            await self._save_aftermath(trio.current_time() + pause)
        self.is_listening = False
        await self._persist(self.folder.save_manifest)
        self._wake_waiters()
        while retry := self._dumps.next_retry:
            await trio.sleep_until(retry)
            await self._persist(self._dumps.save)

    async def _persist(self, step: Callable[[], Awaitable[None]]) -> None:
        """Raises OSError only if it gives up on the disk."""
        waiting = self._equipment.waiting
        try:
            while True:
                try:
                    await step()
                    self._equipment.storage.works()
                    self._failure = None
                    return
                except OSError as error:
                    self._note_failure(error)
                    is_minor = self.group.is_glitch or self.group.verdict.kind == "requested"
                    if is_minor or self._is_removed() or len(waiting - {self}) >= MOST_WAITING:
                        raise
                waiting.add(self)
                await trio.sleep(DISK_RETRY_SECONDS)
        finally:
            waiting.discard(self)

    def _is_removed(self) -> bool:
        return bool(self.folder.id) and not self.folder.directory.exists()

    def _note_failure(self, error: OSError) -> None:
        if not self._is_removed():
            self._failure = self._equipment.storage.failed(error)
        self._stored.set()
        self._wake_waiters()

    async def _save_aftermath(self, when: float) -> None:
        if not self._worse.is_set():
            if self._complete:
                self._complete = False
                await self._persist(self.folder.save_manifest)
            await self._persist(self._dumps.save)
            with trio.move_on_at(when):
                await self._worse.wait()
        # What has just got worse is saved at once, and then has an aftermath of its own.
        is_worse, self._worse, self._news = self._worse.is_set(), trio.Event(), trio.Event()
        if is_worse:
            self._news.set()
        was_spent = self._snapshots >= self._most_snapshots
        await self._save_snapshot()
        # i915 announces a hang before its error state is ready, and then nothing more.
        await self._persist(self._dumps.save)
        await self._save_findings()
        if is_worse and "tasks.json" not in self.folder.pieces:
            await self._save_tasks()
        if not is_worse and not was_spent:
            await self._save_surroundings()
        self._complete = not is_worse
        await self._persist(self.folder.save_manifest)
        self._recorder.notebook.save()
        if self._complete:
            self._announce()
            # Who asked later has a signal that this aftermath may have missed.
            if not self._news.is_set() or was_spent:
                self._wake_waiters()

    def _announce(self) -> None:
        """Once, and again only if it has grown worse."""
        if self._worth() > self._announced:
            self._announced = self._worth()
            self._equipment.announcer.announce(self.folder.directory, self.folder.manifest())

    async def _next_signal(self) -> bool:
        if self.group.verdict.kind != "requested":
            quiet_in = (self.group.latest + QUIET_NS - time.monotonic_ns()) / SECOND
            with trio.move_on_after(max(quiet_in, 0)):
                await self._news.wait()
        news, self._news = self._news, trio.Event()
        return news.is_set()

    async def _save_snapshot(self) -> None:
        if self._snapshots >= self._most_snapshots:
            self.folder.missing["aftermath"] = "some of the aftermath: the signals went on too long"
            return
        snapshot, self._moment = await self._recorder.snapshot(after=self._moment)
        with snapshot:
            name = f"snapshot-{self._snapshots}"
            await self._persist(partial(self.folder.add, name, "snapshot", snapshot))
            await self._find_stuck_job(snapshot)
        self._snapshots += 1
        await self._save_log()

    async def _find_stuck_job(self, snapshot: BinaryIO) -> None:
        """Once for each signal that comes to lead the incident."""
        self._exited.update(self._moment.activity.get("exited", ()))
        lead_time = self.group.lead_time
        if lead_time == self._examined_lead or lead_time > self._moment.time:
            return
        self._examined_lead = lead_time
        self._stuck = await in_thread(stuck_job_in, snapshot, self.group) or self._stuck
        if self._stuck and self._stuck.owner.pid:
            self.group.infer(self._stuck.owner.name, self._stuck.owner.pid)
            self._user_space.verdict_changed()

    async def _save_log(self) -> None:
        if not self._log:
            return
        number = self._snapshots - 1
        records = self._log.records(clock.stamp_now(self._moment.log_clock))
        if not number:
            records = self._equipment.storage.store.boot_record(self._recorder.boot_id).from_boot(
                records
            )
        with memory_file() as lines:
            await in_thread(lines.writelines, records)
            add = partial(self.folder.add, f"kernel-log-{number}", "kernel-log", lines)
            await self._persist(partial(add, snapshot=f"snapshot-{number}"))

    async def _save_system(self) -> None:
        with trio.move_on_after(_SYSTEM_SECONDS) as deadline:
            description = await in_thread(system.describe, abandon_on_cancel=True)
        if deadline.cancelled_caught:
            self.folder.missing["system"] = f"system details: no answer within {_SYSTEM_SECONDS} s"
        else:
            await self._persist(partial(self.folder.add_json, "system.json", "system", description))

    async def _save_findings(self) -> None:
        findings, self._findings = self._findings, Evidence()
        await self._save_evidence(f"findings-{self._snapshots - 1}.json", findings)

    async def _save_tasks(self) -> None:
        if not self.group.is_glitch:
            run = self._equipment.collectors.run
            tasks = await run("blocked tasks", "tasks.blocked", _TASKS_SECONDS)
            await self._save_evidence("tasks.json", tasks)

    async def _save_surroundings(self) -> None:
        """After the aftermath, by when a reset has ended and the compositor has had its say."""
        collectors = self._equipment.collectors
        if "devices.json" not in self.folder.pieces or self._worth() > self._announced:
            resetting = self._equipment.recoveries.are_unfinished()
            await self._save_evidence(
                "devices.json", await collectors.devices(may_be_resetting=resetting)
            )
        evidence = await self._user_space.gather()
        self._facts["mesa"] = evidence.mesa
        await self._save_evidence("user-space.json", evidence)

    async def _save_evidence(self, name: str, evidence: Evidence) -> None:
        if evidence != Evidence():
            await self._persist(partial(self.folder.add_json, name, "evidence", vars(evidence)))

    def _worth(self) -> int:
        return worth({"kind": self.group.verdict.kind, "glitch": self.group.is_glitch})

    def _describe(self) -> Json:
        verdict = self.group.verdict
        is_gone = bool(verdict.pid) and not os.path.exists(f"/proc/{verdict.pid}")
        if self._stuck and verdict.process_role == "inferred":
            owner = self._stuck.owner
            is_gone |= (owner.pid, owner.born) in self._exited
        start = datetime.fromtimestamp((self.group.start + self._to_wall_time) / SECOND)
        return {
            "time": start.astimezone().isoformat(),
            "monotonic_time": self.group.start,
            "latest_signal_time": self.group.latest,
            "lead_signal_time": self.group.lead_time,
            "stuck_job": self._stuck and self._stuck.key,
            **self._facts,
            **asdict(verdict),
            "glitch": self.group.is_glitch,
            "process_exited": is_gone and verdict.kind != "requested",
            "complete": self._complete,
        }
