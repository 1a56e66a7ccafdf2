"""Sends each signal to the incident that it belongs to, or opens one."""

from collections import Counter
from contextlib import suppress

import trio
from trio.to_thread import run_sync as in_thread

from ...detect.corroboration import Corroborator
from ...detect.grouping import Group, group_for
from ...errors import FlightrecError
from ...linux import crash_dumps
from ...linux.crash_dumps import CrashDump
from ...model import codec
from ...model.incident import Kind, ProcessRole
from ...model.servers import last_frame
from ...model.signals import Signal, Weight
from ...store.incidents import Incident, Store
from ..rate_limit import RateLimit
from .context import Context
from .dump_copies import is_wanted
from .folder import Folder
from .progress import Progress
from .steps import Capture

# Each holds a copy of the ring until it is on disk.
MOST_OPEN_REQUESTS = 16
# How long repeats are counted in memory before their incident is told.
TALLY_SECONDS = 600
# A capture that itself kills the daemon must not do so for good.
MOST_RESUMPTIONS = 8


class Incidents:
    def __init__(self, context: Context, nursery: trio.Nursery) -> None:
        self.context, self._nursery = context, nursery
        self._storage, self._dumps = context.storage, context.dumps
        self._state, self._recoveries = context.recorder.state, context.recoveries
        self._boot_id = context.recorder.boot_id
        # By their key.
        self._open: dict[str, Capture] = {}
        self._corroborator = Corroborator[None](crash_dumps.is_held)
        # By signature. Hangs have no limit.
        self._glitch_limit = RateLimit(burst=1, seconds_each=3600)
        self._failure_limit = RateLimit(burst=5, seconds_each=600)
        self._repeats: Counter[str] = Counter()
        # The dumps that have their incident, though perhaps no whole copy.
        self._known_dumps: set[str] = set()
        self._amending = trio.StrictFIFOLock()

    def report(self, signal: Signal, uid: int | None = None) -> Capture | None:
        """Returns the capture that the signal is now part of, if any."""
        capture = None
        for judged, _ in self._corroborator.judge(signal, None):
            capture = self._route(judged, uid)
        return capture

    def _route(self, signal: Signal, uid: int | None) -> Capture | None:
        listening = {c.group: c for c in self._open.values() if c.is_listening}
        group = group_for(signal, listening)
        is_outcome = signal.weight == Weight.FOLLOW_UP and signal.outcome
        if is_outcome and (hang := self._recoveries.awaiting(signal)) and hang[1] is not group:
            self.conclude(hang[0], signal)
            return None
        if group:
            self._add(listening[group], signal)
            return listening[group]
        if signal.weight == Weight.FOLLOW_UP or self._is_too_frequent(signal):
            return None
        if signal.kind == Kind.REQUESTED and len(listening) >= MOST_OPEN_REQUESTS:
            raise FlightrecError("too many incidents are being stored", "Try again in a moment.")
        progress = Progress(Group.of(signal), self._boot_id, uid)
        progress.take_servers(self.context.recorder.servers.current())
        progress.last_frame = last_frame(progress.servers)
        capture = Capture(Folder(self.context, progress), self.context)
        self._start(capture)
        self._state.save()
        return capture

    def _add(self, capture: Capture, signal: Signal) -> None:
        if signal.process_role in (ProcessRole.SERVER, ProcessRole.UNIT):
            capture.progress.take_servers(self.context.recorder.servers.current())
        capture.add(signal)
        self._recoveries.note(capture.progress.key, capture.group)

    def prolong(self, key: str, until: int) -> None:
        """Keeps a capture open to more signals, because its failure is still under way."""
        if (capture := self._open.get(key)) and capture.is_listening:
            capture.group.latest = max(capture.group.latest, until)

    def conclude(self, key: str, ending: Signal) -> None:
        """Gives an outcome to the capture that it is known to belong to, however late it comes."""
        if capture := self._open.get(key):
            self._add(capture, ending)
            if capture.is_listening:
                return
        elif (hang := self._recoveries.awaiting(ending)) and hang[0] == key:
            hang[1].add(ending)
            self._recoveries.note(*hang)
        self._nursery.start_soon(self._store_outcome, key, ending, capture)

    async def _store_outcome(self, key: str, ending: Signal, capture: Capture | None) -> None:
        # The incident may have been removed meanwhile.
        with suppress(OSError):
            if capture and capture.folder.id:
                await capture.folder.save_manifest()
            else:
                async with self._amending:
                    await in_thread(self._amend_outcome, key, ending)

    def _amend_outcome(self, key: str, ending: Signal) -> None:
        for progress, incident in self._of_this_boot(self._storage.store):
            if progress.key == key:
                progress.group.add(ending)
                manifest, verdict = incident.manifest, progress.group.verdict
                manifest.outcome, manifest.outcome_state = verdict.outcome, verdict.outcome_state
                manifest.seconds_to_outcome = verdict.seconds_to_outcome
                manifest.signal_count = verdict.signal_count
                manifest.latest_signal_time = progress.group.latest
                manifest.capture = codec.to_json(progress)
                incident.save()

    def _is_too_frequent(self, signal: Signal) -> bool:
        if signal.kind in (Kind.HANG, Kind.REQUESTED):
            return False
        signature = Group.of(signal).verdict.signature
        if not (self._glitch_limit if signal.is_glitch else self._failure_limit).spend(signature):
            return False
        if signature not in self._repeats:
            self._nursery.start_soon(self._tally, signature)
        self._repeats[signature] += 1
        return True

    async def _tally(self, signature: str) -> None:
        try:
            await trio.sleep(TALLY_SECONDS)
        finally:
            with suppress(OSError), trio.CancelScope(shield=True):
                count = self._repeats.pop(signature)
                async with self._amending:
                    await in_thread(self._storage.store.add_repeats, signature, count)

    def _start(self, capture: Capture) -> None:
        self._open[capture.progress.key] = capture
        self._recoveries.note(capture.progress.key, capture.group)
        self._nursery.start_soon(self._run, capture)

    async def _run(self, capture: Capture) -> None:
        # One that is cancelled stays open, for the runtime state to hand to the next daemon.
        await capture.run()
        del self._open[capture.progress.key]
        self._recoveries.end(capture.progress.key)
        self._known_dumps.update(capture.progress.dumps if capture.folder.id else ())
        if capture.folder.id:
            await self._storage.trim(capture.group.verdict.severity)
            self._storage.busy.discard(capture.folder.id)

    def _of_this_boot(self, store: Store) -> list[tuple[Progress, Incident]]:
        found = store.of_boot(self._boot_id)
        return [(p, i) for i in found if (p := Progress.from_json(i.manifest.capture))]

    async def resume(self) -> None:
        """Carries on where an earlier daemon of this boot left off. Call before any signal."""
        self._dumps.resume(await in_thread(self._storage.store.of_boot, self._boot_id))
        on_disk = await in_thread(self._of_this_boot, self._storage.store)
        in_memory = await in_thread(self._of_this_boot, self._storage.in_memory)
        noted = filter(None, map(Progress.from_json, self._state.captures))
        newest = {p.key: p for p in (*(p for p, _ in in_memory + on_disk), *noted)}
        incidents, stand_ins = ({p.key: i for p, i in found} for found in (on_disk, in_memory))
        for key, progress in sorted(newest.items(), key=lambda item: item[1].group.latest):
            self._resume(progress, incidents.get(key), stand_ins.get(key))
        self._state.list_captures = lambda: [capture.progress for capture in self._open.values()]
        self._state.save()

    def _resume(
        self, progress: Progress, incident: Incident | None, stand_in: Incident | None
    ) -> None:
        was_removed = progress.is_stored and not incident
        if was_removed or not progress.is_open or progress.times_resumed >= MOST_RESUMPTIONS:
            self._recoveries.note(progress.key, progress.group)
            self._recoveries.end(progress.key)
            self._known_dumps.update(progress.dumps if incident else ())
            return
        progress.times_resumed += 1
        folder = Folder(self.context, progress)
        folder.stand_in = stand_in.directory if stand_in else None
        if incident:
            folder.take_over(incident)
        self._start(Capture(folder, self.context))

    def accounts_for(self, dump: CrashDump, identity: str) -> bool:
        """Says whether some incident has this crash dump, or will take it."""
        return (
            identity in self._dumps.owners
            or identity in self._known_dumps
            or any(
                identity in c.progress.dumps or (c.is_listening and is_wanted(c.progress, dump))
                for c in self._open.values()
            )
        )

    def hurry(self) -> None:
        """Makes every capture, open or to come, wait for nothing that it can do without."""
        self.context.stopping.set()
        for capture in self._open.values():
            capture.folder.changes.notify()

    async def finish(self) -> None:
        """Returns once all that the signals so far call for is saved, or the disk has refused."""
        # A flood of signals never ends, so a capture is waited for again only if it grows worse.
        done: set[tuple[Capture, int]] = set()
        while (
            owed := {(capture, capture.group.verdict.severity) for capture in self._open.values()}
            - done
        ):
            for capture, _ in owed:
                with suppress(FlightrecError):
                    await capture.synced()
            done |= owed
        async with self._amending:
            pass
