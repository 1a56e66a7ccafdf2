"""Decides what goes when the store is at a limit, or the disk is nearly full.

It only plans. The daemon carries out each Removal, because it may still be changing that incident.
"""

import errno
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from ..model.incident import Kind, Manifest, Role, Severity
from ..model.outcomes import State
from ..units import MIB, SECOND, format_seconds, format_size
from . import ages
from .boots import KEPT_BOOTS, BootRecord
from .incidents import Incident, Store

# How many incidents of each severity are kept.
MOST = {
    Severity.GLITCH: 10,
    Severity.UNCLEAN: 10,
    Severity.REQUESTED: 20,
    Severity.CRASH: 20,
    Severity.DISPLAY: 20,
    Severity.FAULT: 20,
    Severity.HANG: 50,
}
# The shares of their disk that the incidents may take, and the records of earlier boots.
_INCIDENTS_SHARE, _BOOTS_SHARE = 1 / 4, 1 / 8
# Left free for everything else on the machine. A hang may use most of it.
_RESERVE, _RESERVE_SHARE, _HANG_LEAVES = 256 * MIB, 1 / 20, 1 / 8
# Any user can make requests without end, so only this many of each user's outrank a repeat.
_VALUED_REQUESTS = 3
# How grave an incident's outcome is.
_RECOVERED, _UNKNOWN, _FATAL = range(3)


class Worth(IntEnum):
    """Grades what would be lost with an incident, the least first."""

    # One more glitch of a kind that is on record, or one of a user's older requests.
    SURPLUS = auto()
    REPEAT = auto()
    # A repeat from which the machine did not recover.
    FATAL_REPEAT = auto()
    # The best record of its failure, which stays when all the repeats have gone.
    ONLY_RECORD = auto()


class Removal(NamedTuple):
    """Names something that can go: an incident's crash dumps, or else all of it."""

    incident: Incident
    is_only_dumps: bool
    # The bytes that it frees. For a whole incident, that is once its dumps have gone.
    size: int
    worth: Worth
    # Completes "it was removed, because".
    reason: str = ""


@dataclass(frozen=True)
class Retention:
    """Knows the store's limits and its disk. Every method reads the disk, and so can block."""

    store: Store
    max_bytes: int
    max_seconds: float

    def _disk(self) -> tuple[int, int]:
        """Gives the bytes of the store's disk: in all, and free."""
        root = self.store.root
        disk = os.statvfs(next(path for path in (root, *root.parents) if path.exists()))
        return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize

    def _disk_share(self) -> int:
        return int(self._disk()[0] * _INCIDENTS_SHARE)

    def room(self, *, for_hang: bool = False) -> int:
        """Gives the most bytes that one more file may have."""
        total, free = self._disk()
        reserve = min(_RESERVE, total * _RESERVE_SHARE)
        return int(free - reserve * (_HANG_LEAVES if for_hang else 1))

    def room_for_dump(self, *, for_hang: bool) -> int:
        return min(self.room(for_hang=for_hang), self._disk_share())

    def require_room(self, size: int, *, for_hang: bool = False) -> None:
        if (short := size - self.room(for_hang=for_hang)) > 0:
            raise OSError(
                errno.ENOSPC, f"the disk is nearly full ({format_size(short)} too little)"
            )

    def to_make_room(self, size: int, severity: Severity, busy: Collection[str]) -> list[Removal]:
        """Gives nothing unless that is enough, since it may not be flightrec that fills the disk.

        `severity` is that of the incident which needs the room, and `busy` has the IDs of those
        that are being captured.
        """

        def may_go(it: Removal) -> bool:
            is_repeat_for_failure = it.worth < Worth.ONLY_RECORD and severity > Severity.REQUESTED
            return is_repeat_for_failure or it.incident.manifest.severity <= severity

        short = size - self.room(for_hang=severity == Severity.HANG)
        order = _in_order_of_going(self.store.incidents())
        chosen = _freeing(short, [it for it in order if it.incident.id not in busy and may_go(it)])
        is_enough = sum(it.size for it in chosen) >= short
        return _because("the disk was nearly full", chosen) if is_enough else []

    def over_limits(self, busy: Collection[str]) -> list[Removal]:
        """Gives what must go to keep to the limits on age, number and size.

        The newest incident and those in `busy` stay. Where it is their turn to go, nothing of more
        worth goes in their place, and the store stays over its limit until the next time.
        """
        incidents = self.store.incidents()
        certain = ages.certain_ages(self.store.root, (it.id for it in incidents))
        old = [
            Removal(it, False, it.size(), Worth.ONLY_RECORD)
            for it in incidents
            if min(certain[it.id] / SECOND, it.age.total_seconds()) > self.max_seconds
            and it.id not in busy
        ]
        too_old = _ids(old)
        order = _in_order_of_going([it for it in incidents if it.id not in too_old])
        surplus = []
        for severity, most in MOST.items():
            whole = (it for it in order if not it.is_only_dumps)
            peers = [it for it in whole if it.incident.manifest.severity == severity]
            surplus += _because(f"only {most} of its kind are kept", peers[:-most])

        gone = _ids(surplus)
        order = [it for it in order if it.incident.id not in gone]
        limit = min(self.max_bytes, self._disk_share())
        bulk = _freeing(sum(it.size for it in order) - limit, order)

        def stays(it: Removal) -> bool:
            is_repeats_dump = it.is_only_dumps and it.worth < Worth.ONLY_RECORD
            return it.incident.id in busy or (it.incident is incidents[-1] and not is_repeats_dump)

        others = surplus + _because(f"the store was over {format_size(limit)}", bulk)
        return [
            *_because(f"it was older than {format_seconds(self.max_seconds)}", old),
            *(it for it in others if not stays(it)),
        ]

    def stale_boots(self) -> Iterator[BootRecord]:
        """Yields the earlier boots whose rings and logs are to go. The last one's never are."""
        room = self._disk()[0] * _BOOTS_SHARE
        for boots_ago, boot in enumerate(reversed(self.store.boots())):
            if (record := self.store.boot_record(boot)).has_evidence():
                room -= record.size()
                if boots_ago > KEPT_BOOTS or (boots_ago > 1 and room < 0):
                    yield record


def _because(reason: str, removals: Iterable[Removal]) -> list[Removal]:
    return [removal._replace(reason=reason) for removal in removals]


def _ids(removals: list[Removal]) -> set[str]:
    return {removal.incident.id for removal in removals}


def _freeing(size: int, order: list[Removal]) -> list[Removal]:
    """Takes from the front until that frees `size`, and then puts back what was not needed."""
    chosen = []
    for removal in order:
        if size > 0:
            chosen.append(removal)
            size -= removal.size
    needed: list[Removal] = []
    for removal in reversed(chosen):
        # An incident that goes takes its dumps along.
        if removal.size > -size or any(it.incident is removal.incident for it in needed):
            needed.insert(0, removal)
        else:
            size += removal.size
    return needed


def _in_order_of_going(incidents: list[Incident]) -> list[Removal]:
    """Takes incidents oldest first, and lists all that could be removed, the least worth first.

    Within one worth, dumps go before reports. Then the commonest failure gives up its oldest
    repeat, and among only records the least severe goes.
    """
    by_failure: dict[object, list[Incident]] = defaultdict(list)
    for incident in incidents:
        it = incident.manifest
        by_failure[it.uid if it.kind == Kind.REQUESTED else it.signature].append(incident)
    ranked = []
    for alike in by_failure.values():
        best = _best_record(alike)
        for later, incident in enumerate(reversed(alike)):
            manifest = incident.manifest
            worth = Worth.ONLY_RECORD if incident is best else _worth_of_repeat(manifest, later)
            commonness = 0 if incident is best else later
            rank = -commonness, manifest.severity, _gravity(manifest), incident.began
            dumps = sum(map(incident.size_of, manifest.pieces_of(Role.CRASH_DUMP)))
            parts = [(True, dumps)] * bool(dumps) + [(False, incident.size() - dumps)]
            ranked += [
                ((worth, not is_dumps, *rank), Removal(incident, is_dumps, size, worth))
                for is_dumps, size in parts
            ]
    return [removal for _, removal in sorted(ranked, key=lambda pair: pair[0])]


def _best_record(alike: list[Incident]) -> Incident:
    """Chooses the one that stays of a failure's incidents, which are given oldest first.

    That is the gravest. Among equals it is the first of the latest boot, since that boot has the
    software in use, and a GPU that has hung once may go on to hang for that reason alone.
    """
    if alike[-1].manifest.kind == Kind.REQUESTED:
        return alike[-1]

    def quality(incident: Incident) -> tuple[int, bool]:
        return _gravity(incident.manifest), bool(incident.manifest.pieces_of(Role.CRASH_DUMP))

    highest = max(map(quality, alike))
    best = [it for it in alike if quality(it) == highest]
    return next(it for it in best if it.manifest.boot_id == best[-1].manifest.boot_id)


def _worth_of_repeat(manifest: Manifest, later_ones: int) -> Worth:
    if manifest.is_glitch or (manifest.kind == Kind.REQUESTED and later_ones >= _VALUED_REQUESTS):
        return Worth.SURPLUS
    is_fatal = _gravity(manifest) == _FATAL and manifest.kind != Kind.UNCLEAN
    return Worth.FATAL_REPEAT if is_fatal else Worth.REPEAT


def _gravity(manifest: Manifest) -> int:
    has_ended_boot = manifest.alive_until is not None
    if has_ended_boot or manifest.outcome_state in (State.DEAD, State.RESETTING):
        return _FATAL
    return _RECOVERED if manifest.outcome_state == State.RECOVERED else _UNKNOWN
