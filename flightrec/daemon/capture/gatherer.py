"""Saves an incident's evidence beyond the ring, and asks again for what was too slow to come."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import trio
from trio.to_thread import run_sync as in_thread

from ...collect import system
from ...collect.table import COLLECTORS, USUAL_PAUSES, Collector, Files, When
from ...linux import gpus
from ...model import codec
from ...model.evidence import Evidence
from ...model.incident import Piece, Role
from ...store.pieces import SYSTEM
from ..threads import in_abandonable_thread
from .collectors import slowdown
from .context import Context
from .folder import Folder

SYSTEM_SECONDS = 5


def pauses_of(file: str) -> Sequence[float]:
    return next((c.pauses for c in COLLECTORS if c.file == file), USUAL_PAUSES)


class Gatherer:
    def __init__(self, context: Context, folder: Folder, nursery: trio.Nursery) -> None:
        self._collectors, self._folder, self._nursery = context.collectors, folder, nursery
        self._recorder, self._recoveries = context.recorder, context.recoveries
        self._progress, self._verdict = folder.progress, folder.progress.group.verdict
        # By file. Each takes its patience, and says whether it got its answer in time.
        self._tries: dict[str, Callable[[int], Awaitable[bool]]] = {
            SYSTEM: self._try_system,
            **{collector.file: partial(self._try, collector) for collector in COLLECTORS},
        }
        self._turns: dict[object, trio.Lock] = defaultdict(trio.Lock)
        self._retrying: set[str] = set()
        for file in self._tries:
            self._retry_if_overdue(file)

    async def save_findings(self) -> None:
        """Saves what only the sources of the signals knew."""
        if self._progress.findings != Evidence():
            findings, self._progress.findings = self._progress.findings, Evidence()
            number = sum(name.startswith("findings-") for name in self._folder.pieces)
            await self._folder.add_json(Piece(f"findings-{number}.json", Role.EVIDENCE), findings)

    async def save_system(self) -> None:
        if SYSTEM not in self._progress.gathered:
            await self._save(SYSTEM)

    async def save(self, when: When) -> None:
        """Runs the collectors of that step that are due."""
        async with self._turns[when]:
            pid, failures = self._verdict.pid, self._progress.server_failures
            for collector in [c for c in COLLECTORS if c.when == when and self._is_due(c)]:
                if when != When.ONCE_RECOVERED or self._take_chance(collector):
                    await self._save(collector.file)
            if when == When.PROCESS_NAMED and pid:
                self._progress.examined_pid = pid
            elif when == When.SERVER:
                self._progress.examined_failures = failures

    def _is_due(self, collector: Collector) -> bool:
        progress, verdict = self._progress, self._verdict
        match collector.when:
            case When.PROCESS_NAMED:
                return bool(verdict.pid) and verdict.pid != progress.examined_pid
            case When.SERVER:
                return progress.server_failures != progress.examined_failures
            case When.AT_ONCE:
                return collector.file not in progress.gathered and not verdict.is_glitch
            case When.AFTER_RESET:
                return (
                    collector.file not in progress.gathered or verdict.severity > progress.announced
                )
            case When.ONCE_RECOVERED:
                return collector.file not in progress.gathered
        return True

    def _take_chance(self, collector: Collector) -> bool:
        """Spends a collector's only try if the GPUs work, even should the daemon die during it."""
        progress = self._progress
        if not collector.applies(progress.subject(1)):
            return False
        if any(map(self._recoveries.is_unsafe, gpus.all_gpus())):
            progress.missing[collector.file] = f"{collector.title}: a GPU may be resetting"
            return False
        progress.missing.pop(collector.file, None)
        progress.gathered[collector.file] = True
        self._recorder.state.save()
        return True

    async def _save(self, file: str) -> None:
        async with self._turns[file]:
            self._progress.gathered[file] = await self._tries[file](slowdown())
        self._retry_if_overdue(file)

    def _retry_if_overdue(self, file: str) -> None:
        if not self._progress.gathered.get(file, True) and file not in self._retrying:
            self._retrying.add(file)
            self._nursery.start_soon(self._retry, file)

    async def _retry(self, file: str) -> None:
        gathered = self._progress.gathered
        # Each later try also has longer deadlines.
        for patience, pause in enumerate(pauses_of(file), 2):
            await trio.sleep(pause)
            async with self._turns[file]:
                gathered[file] = gathered[file] or await self._tries[file](patience * slowdown())
            if gathered[file]:
                break
        self._retrying.remove(file)

    async def _try_system(self, patience: int) -> bool:
        with trio.move_on_after(seconds := SYSTEM_SECONDS * patience) as deadline:
            description = await in_abandonable_thread(system.describe)
        if deadline.cancelled_caught:
            self._progress.missing[SYSTEM] = f"system details: no answer within {seconds} s"
            return False
        self._progress.missing.pop(SYSTEM, None)
        await self._folder.add_json(Piece(SYSTEM, Role.SYSTEM), description)
        return True

    async def _try(self, collector: Collector, patience: int) -> bool:
        progress, file = self._progress, collector.file
        evidence = await self._collectors.run(collector, progress.subject(patience))
        is_in_time, evidence.is_overdue = not evidence.is_overdue, False
        if evidence != Evidence() or file in self._folder.pieces:
            may_be_partial = isinstance(collector.function, Files) and patience > 1
            if collector.when in (When.EACH_AFTERMATH, When.SERVER) or may_be_partial:
                evidence = await in_thread(self._added_to_saved, file, evidence)
            is_the_processes = collector.when == When.PROCESS_NAMED
            progress.mesa = evidence.mesa if is_the_processes else progress.mesa or evidence.mesa
            await self._folder.add_json(Piece(file, Role.EVIDENCE), evidence)
        return is_in_time

    def _added_to_saved(self, file: str, later: Evidence) -> Evidence:
        """Keeps what an earlier try found, such as a compositor that has crashed since."""
        with suppress(OSError, ValueError):
            saved = replace(codec.read(Evidence, self._folder.directory / file), missing=[])
            saved.extend(later)
            return saved
        return later
