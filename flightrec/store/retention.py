"""Decides which incidents go when the store is at a limit, or the disk is nearly full."""

import errno
import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta

from ..model.incident import Kind, Severity
from ..units import MIB, format_size
from . import recurrence
from .incidents import Incident, Store

# How many incidents of each severity are kept. None ever makes way for a less severe one.
MOST = {
    Severity.GLITCH: 10,
    Severity.UNCLEAN: 10,
    Severity.REQUESTED: 20,
    Severity.CRASH: 20,
    Severity.DISPLAY: 20,
    Severity.FAULT: 20,
    Severity.HANG: 50,
}
# Left free for everything else on the machine. A hang may use most of it.
_RESERVE, _RESERVE_SHARE, _HANG_LEAVES = 256 * MIB, 1 / 20, 1 / 8


@dataclass(frozen=True)
class Retention:
    store: Store
    max_bytes: int
    max_age: timedelta

    def room(self, *, for_hang: bool = False) -> int:
        """Gives the bytes that may still be written."""
        root = self.store.root
        disk = os.statvfs(next(path for path in (root, *root.parents) if path.exists()))
        reserve = min(_RESERVE, disk.f_blocks * disk.f_frsize * _RESERVE_SHARE)
        return int(disk.f_bavail * disk.f_frsize - reserve * (_HANG_LEAVES if for_hang else 1))

    def require_room(self, size: int, *, for_hang: bool = False) -> None:
        if (short := size - self.room(for_hang=for_hang)) > 0:
            raise OSError(
                errno.ENOSPC, f"the disk is nearly full ({format_size(short)} too little)"
            )

    def make_room(self, size: int, severity: Severity, busy: Collection[str]) -> None:
        """Removes nothing unless that is enough: it may not be us who filled the disk."""
        for_hang = severity == Severity.HANG
        if (short := size - self.room(for_hang=for_hang)) > 0:
            victims = _freeing(short, _expendable(self.store.incidents(), severity, busy))
            if sum(victim.size() for victim in victims) >= short:
                self._remove(victims)
            self.require_room(size, for_hang=for_hang)

    def trim(self, newcomer: Severity | None, busy: Collection[str]) -> None:
        """Keeps to the limits. `busy` are the IDs of the newcomer and of open captures."""
        # A wrong clock must not cost the evidence of the boot that has just frozen.
        recent_boots = self.store.boots()[-2:]
        old = (i for i in self.store.incidents() if i.age > self.max_age and i.id not in busy)
        self._remove([i for i in old if i.manifest.boot_id not in recent_boots])

        incidents = self.store.incidents()
        for level, most in MOST.items():
            peers = [i for i in incidents if i.manifest.severity == level]
            self._remove(list(_expendable(peers, level, busy))[: max(len(peers) - most, 0)])

        if newcomer is not None:
            incidents = self.store.incidents()
            excess = sum(incident.size() for incident in incidents) - self.max_bytes
            self._remove(_freeing(excess, _expendable(incidents, newcomer, busy)))

    def _remove(self, incidents: list[Incident]) -> None:
        if incidents:
            recurrence.remember(self.store, incidents)
        for incident in incidents:
            self.store.remove(incident.id)


def _freeing(size: int, candidates: Iterator[Incident]) -> list[Incident]:
    victims = []
    while size > 0 and (victim := next(candidates, None)):
        victims.append(victim)
        size -= victim.size()
    return victims


def _expendable(incidents: list[Incident], up_to: int, busy: Collection[str]) -> Iterator[Incident]:
    """Yields incidents in the order in which they go.

    The commonest failure or the busiest user gives way first, and a failure's first occurrence
    stays for as long as it has a repeat to give.
    """
    for level in range(up_to + 1):
        peers = [i for i in incidents if i.manifest.severity == level]
        while free := [i for i in peers if i.id not in busy]:
            counts = Counter(map(_source, peers))
            victim = max(free, key=lambda incident: counts[_source(incident)])
            if victim.manifest.kind != Kind.REQUESTED:
                first = next(i for i in peers if _source(i) == _source(victim))
                repeats = (i for i in free if _source(i) == _source(victim) and i is not first)
                victim = next(repeats, victim)
            peers.remove(victim)
            yield victim


def _source(incident: Incident) -> object:
    manifest = incident.manifest
    return manifest.uid if manifest.kind == Kind.REQUESTED else manifest.signature
