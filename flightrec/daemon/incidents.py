"""Sends each signal to the incident that it belongs to, or opens one."""

import time
from collections import Counter
from contextlib import suppress

import trio
from trio.to_thread import run_sync as in_thread

from ..detect.grouping import Group, group_for
from ..detect.signals import Signal, Weight
from ..detect.uevents import dump_signal
from ..errors import FlightrecError
from .capture import Capture
from .equipment import Equipment
from .rate_limit import RateLimit

# Each holds a copy of the ring until it is on disk.
MOST_OPEN_REQUESTS = 16
# How long repeats are counted in memory before their incident is told.
TALLY_SECONDS = 600


class Incidents:
    def __init__(self, equipment: Equipment, nursery: trio.Nursery) -> None:
        self.equipment, self._nursery = equipment, nursery
        self._storage, self._dumps = equipment.storage, equipment.dumps
        self._open: dict[Group, Capture] = {}
        # By signature. Hangs have no limit.
        self._glitch_limit = RateLimit(burst=1, seconds_each=3600)
        self._failure_limit = RateLimit(burst=5, seconds_each=600)
        self._repeats: Counter[str] = Counter()

    def report(self, signal: Signal, uid: int | None = None) -> Capture | None:
        """Returns the capture that the signal is now part of, if any."""
        if group := group_for(signal, self._listening(signal)):
            self._open[group].add(signal)
            return self._open[group]
        if signal.weight == Weight.FOLLOW_UP or self._is_too_frequent(signal):
            return None
        if signal.kind == "requested" and len(self._open) >= MOST_OPEN_REQUESTS:
            raise FlightrecError("too many incidents are being stored", "Try again in a moment.")
        capture = Capture(signal, uid, self.equipment)
        self._open[capture.group] = capture
        self.equipment.recoveries.begin(capture.group)
        self._nursery.start_soon(self._run, capture)
        return capture

    def conclude(self, capture: Capture, ending: Signal) -> None:
        """For an outcome that is known to be this capture's, however late it comes."""
        if capture.is_listening:
            capture.add(ending)
        else:
            capture.group.add(ending)
            self._nursery.start_soon(self._store_outcome, capture)

    async def _store_outcome(self, capture: Capture) -> None:
        # The incident may have been removed meanwhile.
        with suppress(OSError, FlightrecError):
            await capture.folder.amend_manifest(
                "outcome", "seconds_to_outcome", "latest_signal_time", "signal_count"
            )

    def _listening(self, signal: Signal) -> list[Group]:
        # A compositor does not crash of an underrun, so its request is no part of one.
        return [
            group
            for group, capture in self._open.items()
            if capture.is_listening and not (group.is_glitch and signal.kind == "requested")
        ]

    def _is_too_frequent(self, signal: Signal) -> bool:
        if signal.kind in ("hang", "requested"):
            return False
        signature = Group(signal).verdict.signature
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
                await in_thread(self._storage.store.add_repeats, signature, count)

    async def _run(self, capture: Capture) -> None:
        try:
            await capture.run()
        finally:
            del self._open[capture.group]
            self.equipment.recoveries.end(capture.group)
        if capture.folder.id:
            await self._storage.trim(capture.folder.manifest())
            self._storage.busy.discard(capture.folder.id)

    async def resume(self) -> None:
        """Deals with the crash dumps that the kernel held when the daemon started."""
        stored = await in_thread(self._storage.store.incidents)
        boot_id = self.equipment.recorder.boot_id
        await self._dumps.resume(i for i in stored if i.manifest["boot_id"] == boot_id)
        await self.collect_unannounced_dumps()

    async def collect_unannounced_dumps(self) -> None:
        for dump, identity in await self._dumps.waiting():
            if identity not in self._dumps.owners:
                text = f"the kernel held a {dump.type} of a hang that flightrec did not see happen"
                self.report(dump_signal(dump, text, time.monotonic_ns()))
