"""Holds the records of this boot's incidents, and hands them from one daemon to the next."""

import time
from collections.abc import Iterator

import trio
from trio.to_thread import run_sync as in_thread

from ...detect.grouping import Group
from ...model.incident import Role
from ...store.incidents import Incident
from ..rate_limit import RateLimit
from ..runtime_state import RuntimeState
from ..tasks import Tasks
from .progress import Progress
from .record import Record
from .storage import Storage

# The store's limits bound the records that have an incident on disk, and this bounds the others.
_MOST_UNSTORED = 64
# A capture's own saves usually make another unnecessary within this long.
_SAVE_AFTER_SECONDS = 5
_FLUSH_SECONDS = 3


class Records:
    """Is the one table of this boot's incidents, and so also says whose each crash dump is."""

    def __init__(self, storage: Storage, state: RuntimeState, tasks: Tasks) -> None:
        self._storage, self._state, self._tasks = storage, state, tasks
        self._by_group: dict[Group, Record] = {}
        # A flood of glitches changes a count all day long, and must not wear the disk.
        self._saves = RateLimit(burst=10, seconds_each=60)
        self._will_save = False
        # The whole crash dumps that this boot's manifests listed at the start, each with its
        # incident's ID. They are known even where the progress is another release's, or damaged.
        self._inherited_dumps: dict[str, str] = {}

    def __iter__(self) -> Iterator[Record]:
        return iter(list(self._by_group.values()))

    def add(self, record: Record) -> None:
        unstored = [other for other in self if not other.id and not other.is_open]
        for other in sorted(unstored, key=lambda it: it.group.latest)[:-_MOST_UNSTORED]:
            del self._by_group[other.group]
        self._by_group[record.group] = record

    def with_key(self, key: str | None) -> Record | None:
        return next((record for record in self if record.key == key), None)

    def with_id(self, incident_id: str) -> Record | None:
        return next((record for record in self if record.id == incident_id), None)

    def with_group(self, group: Group | None) -> Record | None:
        return self._by_group.get(group) if group else None

    def latest_like(self, signature: str) -> Record | None:
        """Finds the latest incident that was let into the store with that signature."""
        for record in reversed(self._by_group.values()):
            signatures = record.verdict.signature, record.progress.admitted_as
            if signature in signatures and record.progress.admitted_as and not record.is_removed:
                return record
        return None

    def copied_dumps(self) -> dict[str, str]:
        """Names the incident of each crash dump that has had a whole copy on disk, by identity."""
        return self._inherited_dumps | {
            identity: record.id or "a removed incident"
            for record in self
            for identity in record.progress.copied_dumps
        }

    def owner_of_dump(self, identity: str) -> str | None:
        """Names the incident that has a whole copy of a crash dump, or is trying to get one."""
        trying = (it.id for it in self if it.is_open and identity in it.progress.dumps)
        return self.copied_dumps().get(identity) or next(trying, None)

    def save_soon(self) -> None:
        """Sees to it that new counts and outcomes reach the disk."""

        async def save() -> None:
            await trio.sleep(_SAVE_AFTER_SECONDS)
            while wait := self._saves.spend(None):
                await trio.sleep(wait)
            self._will_save = False
            await self.flush()

        if not self._will_save:
            self._will_save = True
            self._tasks.start("saving counts", save)

    async def flush(self) -> None:
        """Saves the news now, as a report is about to be made. It waits for no slow disk."""
        behind = [
            it for it in self if it.has_unsaved_news and it.writer not in self._storage.waiting
        ]
        saved = [trio.Event() for _ in behind]

        async def save(record: Record, done: trio.Event) -> None:
            try:
                await record.save()
            finally:
                done.set()

        for record, done in zip(behind, saved, strict=True):
            self._tasks.start("saving counts", save, record, done)
        with trio.move_on_after(_FLUSH_SECONDS):
            for done in saved:
                await done.wait()

    async def left_by_last_daemon(
        self, boot_id: str
    ) -> list[tuple[Progress, Incident | None, Incident | None]]:
        """Gives each incident's newest progress, its copy on disk, and its stand-in in memory."""
        incidents = await in_thread(self._storage.store.of_boot, boot_id)
        self._inherited_dumps = {
            piece.identity: incident.id
            for incident in incidents
            for piece in incident.manifest.pieces_of(Role.CRASH_DUMP)
            if piece.is_whole and piece.identity
        }
        on_disk = _with_progress(incidents)
        in_memory = _with_progress(await in_thread(self._storage.in_memory.of_boot, boot_id))
        noted = filter(None, map(Progress.from_json, self._state.captures))
        newest = {p.key: p for p in (*(p for p, _ in in_memory + on_disk), *noted)}
        stored, stand_ins = ({p.key: i for p, i in found} for found in (on_disk, in_memory))
        in_order = sorted(newest.values(), key=lambda progress: progress.group.latest)
        return [(it, stored.get(it.key), stand_ins.get(it.key)) for it in in_order]

    def ahead_of_disk(self) -> list[Progress]:
        """Gives the progress that the next daemon would not find in the manifests."""
        # This is also called once trio has ended, so it cannot ask trio for the time.
        now = time.monotonic_ns()

        def is_ahead(record: Record) -> bool:
            is_unstored = not record.id and not record.group.is_quiet(now)
            return record.is_open or record.has_unsaved_news or is_unstored

        return [record.progress for record in self if is_ahead(record)]


def _with_progress(incidents: list[Incident]) -> list[tuple[Progress, Incident]]:
    return [(p, i) for i in incidents if (p := Progress.from_json(i.manifest.capture))]
