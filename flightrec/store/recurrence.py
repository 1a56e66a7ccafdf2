"""Counts how often each failure has come, with the incidents that the store's limits removed."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NotRequired, TypedDict

from ..model import codec
from ..model.incident import UNKNOWN
from .clocks import Reading
from .incidents import Incident, Store

_FILE = "removed.json"
_MOST_SIGNATURES, _MOST_BOOTS = 200, 100


class Occurrence(TypedDict):
    time: datetime
    kernel: str | None
    mesa: str | None
    # These three give its true time if the wall clock was wrong; see clocks.py.
    boot_id: NotRequired[str]
    monotonic_time: NotRequired[int]
    slept: NotRequired[int | None]


class Tally(TypedDict):
    incidents: int
    occurrences: int
    first: Occurrence
    latest: Occurrence
    # Of those that were removed: each boot, the time of its first, and its occurrences.
    removed: NotRequired[list[tuple[str, int, int]]]


def of_signature(store: Store, incident: Incident) -> Tally:
    """Tallies the failures that have this incident's signature."""
    signature = incident.manifest.signature
    alike = (i for i in store.with_salvaged() if i.manifest.signature == signature)
    others = [other for other in alike if other.id != incident.id]
    return _tally(store, removed(store).get(signature), [*others, incident])


def remember(store: Store, incidents: list[Incident]) -> None:
    """Adds incidents that are about to be removed to the stored tallies."""
    tallies = removed(store)
    for signature in dict.fromkeys(incident.manifest.signature for incident in incidents):
        alike = [i for i in incidents if i.manifest.signature == signature]
        earlier = tallies.pop(signature, None)
        # Each boot has one entry, at the time of its first, so that the file stays small.
        counts = {boot: (time, n) for boot, time, n in _removed_by_boot(earlier)}
        for it in (incident.manifest for incident in alike):
            time, count = counts.get(it.boot_id, (it.monotonic_time, 0))
            counts[it.boot_id] = time, count + it.count + it.repeats
        tallies[signature] = _tally(store, earlier, alike)
        tallies[signature]["removed"] = [(b, *it) for b, it in counts.items()][-_MOST_BOOTS:]
    # Making room must work on a disk that has none.
    with suppress(OSError):
        codec.write(store.root / _FILE, dict(list(tallies.items())[-_MOST_SIGNATURES:]))


def _removed_by_boot(tally: Tally | None) -> list[tuple[str, int, int]]:
    return tally.get("removed", []) if tally else []


def removed(store: Store) -> dict[str, Tally]:
    """Gives the tallies of the incidents that the store's limits have removed, by signature."""
    tallies = {}
    with suppress(OSError, ValueError):
        for signature, tally in codec.read(dict[str, object], store.root / _FILE).items():
            with suppress(ValueError):
                tallies[signature] = codec.decode(Tally, tally)
    return tallies


def _tally(store: Store, earlier: Tally | None, incidents: Iterable[Incident]) -> Tally:
    found = [earlier["first"], earlier["latest"]] if earlier else []
    count, occurrences = (earlier["incidents"], earlier["occurrences"]) if earlier else (0, 0)
    for m in (incident.manifest for incident in incidents):
        count, occurrences = count + 1, occurrences + m.count + m.repeats
        found.append(Occurrence(time=m.time, kernel=m.kernel, mesa=m.mesa, slept=m.slept))
        found[-1].update({"boot_id": m.boot_id, "monotonic_time": m.monotonic_time})
    times = store.corrected(map(_reading, found))
    found.sort(key=lambda occurrence: times[_reading(occurrence)])
    return Tally(incidents=count, occurrences=occurrences, first=found[0], latest=found[-1])


def _reading(it: Occurrence) -> Reading:
    boot_id, monotonic = it.get("boot_id", UNKNOWN), it.get("monotonic_time", 0)
    return Reading.at(it["time"], boot_id, monotonic, it.get("slept"))
