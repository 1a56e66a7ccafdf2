"""Gathers an incident's evidence beyond the ring, and again later if it was too slow to come."""

import json
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from trio.to_thread import run_sync as in_thread

from ...collect import system
from ...model.evidence import Evidence
from ...units import SECOND, format_seconds
from .collectors import Collectors, slowdown
from .context import Context
from .folder import Folder
from .progress import Progress

SYSTEM, TASKS, PROCESS = "system.json", "tasks.json", "process.json"
DEVICES, CLIENTS, USER_SPACE = "devices.json", "clients.json", "user-space.json"

# Each later try also has longer deadlines.
RETRY_AFTER_SECONDS = (5, 20, 60)
_SYSTEM_SECONDS = 5
_TASKS_SECONDS = _MESA_SECONDS = 15
# After this long, the tasks that a hang blocked have often moved on.
_STALE_NS = 30 * SECOND


class Gatherer:
    def __init__(
        self, context: Context, progress: Progress, folder: Folder, nursery: trio.Nursery
    ) -> None:
        self._context, self._progress, self._folder = context, progress, folder
        self._nursery, self._verdict = nursery, progress.group.verdict
        self._steps: dict[str, Callable[[Collectors], Awaitable[Evidence]]] = {
            SYSTEM: self._system,
            TASKS: self._tasks,
            PROCESS: self._process,
            DEVICES: lambda collectors: collectors.devices(context.recoveries.is_unsafe),
            CLIENTS: lambda collectors: collectors.clients(context.recoveries.is_unsafe),
            USER_SPACE: self._user_space,
        }
        self._turns: dict[str, trio.Lock] = defaultdict(trio.Lock)
        self._retrying: set[str] = set()
        for name in self._steps:
            self._retry_if_overdue(name)

    async def save_once(self, name: str) -> None:
        if name not in self._progress.gathered:
            await self.save(name)

    async def save(self, name: str) -> None:
        async with self._turns[name]:
            await self._try(name, slowdown())
        self._retry_if_overdue(name)

    async def save_process(self) -> None:
        """Call as soon as a process is named, because it seldom outlives its hang."""
        async with self._turns[PROCESS]:
            if (pid := self._verdict.pid) and pid != self._progress.examined_pid:
                await self._try(PROCESS, slowdown())
                self._progress.examined_pid = pid
        self._retry_if_overdue(PROCESS)

    def _retry_if_overdue(self, name: str) -> None:
        if not self._progress.gathered.get(name, True) and name not in self._retrying:
            self._retrying.add(name)
            self._nursery.start_soon(self._retry, name)

    async def _retry(self, name: str) -> None:
        for patience, pause in enumerate(RETRY_AFTER_SECONDS, 2):
            await trio.sleep(pause)
            async with self._turns[name]:
                if not self._progress.gathered[name]:
                    await self._try(name, patience * slowdown())
            if self._progress.gathered[name]:
                break
        self._retrying.remove(name)

    async def _try(self, name: str, patience: int) -> None:
        collectors = self._context.collectors.with_patience(patience)
        evidence = await self._steps[name](collectors)
        if name != SYSTEM and (evidence != Evidence() or name in self._folder.pieces):
            if name == USER_SPACE or (name == DEVICES and patience > 1):
                evidence = await in_thread(self._added_to_saved, name, evidence)
            if name in (PROCESS, USER_SPACE):
                self._note_mesa(name, evidence)
            await self._folder.add_json(name, "evidence", vars(evidence))
        self._progress.gathered[name] = not collectors.is_overdue

    def _added_to_saved(self, name: str, later: Evidence) -> Evidence:
        """A compositor that has crashed since the last try is still the one that was running."""
        with suppress(OSError, ValueError, TypeError):
            saved = Evidence.from_json(json.loads((self._folder.directory / name).read_bytes()))
            saved.details, saved.missing = [(label, text) for label, text in saved.details], []
            saved.extend(later)
            return saved
        return later

    def _note_mesa(self, name: str, evidence: Evidence) -> None:
        if name == PROCESS:
            self._progress.mesa = evidence.mesa
        elif self._verdict.pid and not self._is_display_client:
            # The compositor's version is no evidence of another process's.
            evidence.mesa = None
        else:
            self._progress.mesa = self._progress.mesa or evidence.mesa

    @property
    def _is_display_client(self) -> bool:
        return self._verdict.kind == "requested" or self._verdict.process_role == "committer"

    async def _system(self, collectors: Collectors) -> Evidence:
        """Saves the description itself, as a report has a place of its own for that."""
        seconds, missing = _SYSTEM_SECONDS * collectors.patience, self._progress.missing
        with trio.move_on_after(seconds) as deadline:
            description = await in_thread(system.describe, abandon_on_cancel=True)
        if deadline.cancelled_caught:
            collectors.is_overdue = True
            missing[SYSTEM] = f"system details: no answer within {seconds} s"
        else:
            missing.pop(SYSTEM, None)
            await self._folder.add_json(SYSTEM, "system", description)
        return Evidence()

    async def _tasks(self, collectors: Collectors) -> Evidence:
        evidence = await collectors.run("blocked tasks", "tasks.blocked", _TASKS_SECONDS)
        delay = time.monotonic_ns() - self._progress.group.lead_time
        if delay > _STALE_NS and not collectors.is_overdue:
            later = format_seconds(delay / SECOND)
            evidence.missing.append(f"blocked tasks at the time: they were listed {later} later")
        return evidence

    async def _process(self, collectors: Collectors) -> Evidence:
        pid, name = self._verdict.pid, self._verdict.process
        evidence = await collectors.run(
            "Mesa's version", "mesa.of_process", _MESA_SECONDS, pid=pid, name=name
        )
        if evidence == Evidence() and not self._is_display_client:
            who = name or f"pid {pid}"
            evidence.missing.append(f"the Mesa version of {who}: it had exited, or uses none")
        return evidence

    async def _user_space(self, collectors: Collectors) -> Evidence:
        client = self._verdict.pid if self._is_display_client else None
        return await collectors.surroundings(self._context.recorder.boot_id, client)
