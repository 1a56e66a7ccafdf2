"""Removes incidents, dumps and earlier boots' records, and tells the journal of each."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio
from trio.to_thread import run_sync as in_thread

from ...model.incident import Severity
from ...store import recurrence
from ...store.retention import Removal
from ...units import format_size
from ..tasks import Tasks
from .records import Records
from .storage import Storage

# Incidents grow old while nothing happens, too.
TRIM_SECONDS = 3600

_T = TypeVar("_T")

log = logging.getLogger(__name__)


class Housekeeping:
    """Keeps the store within its limits, and owns the incidents that have no Record.

    Those are earlier boots'. It changes them one at a time.
    """

    def __init__(self, storage: Storage, records: Records, tasks: Tasks) -> None:
        self._store, self._retention = storage.store, storage.retention
        self._records, self._tasks = records, tasks
        self._changing = trio.Lock()

    async def change(self, function: Callable[..., _T], *arguments: object) -> _T:
        """Calls a function that changes the incidents of earlier boots."""
        async with self._changing:
            return await in_thread(function, *arguments)

    async def remove(self, incident_id: str, reason: str) -> None:
        async with self._changing:
            await self._remove(incident_id, reason)

    async def make_room(self, size: int, severity: Severity) -> None:
        """Raises OSError unless a file of that size now fits."""

        def require_room() -> None:
            self._retention.require_room(size, for_hang=severity == Severity.HANG)

        try:
            # Without the lock, so that no ring waits for a removal that it does not need.
            await in_thread(require_room)
        except OSError:
            plan = self._retention.to_make_room
            await self._carry_out(lambda: in_thread(plan, size, severity, self._busy()))
            await in_thread(require_room)

    async def trim(self) -> None:
        await self._carry_out(lambda: in_thread(self._retention.over_limits, self._busy()))

    async def keep_trimming(self) -> None:
        with self._tasks.surviving("removing the records of old boots"):
            await self.change(self._forget_old_boots)
        while True:
            await self.trim()
            await trio.sleep(TRIM_SECONDS)

    def _busy(self) -> set[str]:
        return {record.id for record in self._records if record.is_open}

    async def _carry_out(self, plan: Callable[[], Awaitable[list[Removal]]]) -> None:
        async with self._changing:
            with self._tasks.surviving("keeping the store within its limits"):
                # The tally of what is removed takes its counts from the manifests.
                await self._records.flush()
                removals = await plan()
                whole = {it.incident.id: it for it in removals if not it.is_only_dumps}
                if whole:
                    incidents = [removal.incident for removal in whole.values()]
                    await in_thread(recurrence.remember, self._store, incidents)
                for name, it in whole.items():
                    await self._remove(name, it.reason, it.incident.manifest.signature)
                for removal in (it for it in removals if it.incident.id not in whole):
                    await self._remove_dumps(removal)

    async def _remove(self, incident_id: str, reason: str, signature: str = "") -> None:
        await in_thread(self._store.remove, incident_id)
        if record := self._records.with_id(incident_id):
            record.note_removal()
        name = ", ".join(filter(None, (incident_id, signature)))
        log.info("removed incident %s, because %s", name, reason)

    async def _remove_dumps(self, removal: Removal) -> None:
        incident, size, reason = removal.incident, format_size(removal.size), removal.reason
        log.info(
            "removed the crash dumps of incident %s, %s, because %s", incident.id, size, reason
        )
        if record := self._records.with_id(incident.id):
            await record.give_up_dumps(reason)
        else:
            await in_thread(incident.give_up_dumps, reason)

    def _forget_old_boots(self) -> None:
        for record in list(self._retention.stale_boots()):
            record.drop_evidence()
            log.info("removed the ring and the logs of the earlier boot %s", record.id)
        for boot_id in self._store.forget_old_boots():
            log.info("removed the record of the earlier boot %s", boot_id)
