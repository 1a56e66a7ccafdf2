"""Counts how often each failure has come, with the incidents that the store's limits removed."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, NotRequired, TypedDict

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
    # Each boot, the time of its first, and its occurrences. The key has its name from the file.
    removed: NotRequired[list[tuple[str, int, int]]]


class Failure(NamedTuple):
    """Stands for an incident, or for those of one boot and signature that were removed."""

    signature: str
    boot_id: str
    time: int
    occurrences: int
    # These two are None for what was removed.
    incident: str | None = None
    kernel: str | None = None


def failures(store: Store) -> list[Failure]:
    """Lists all that have come, so that they can be set against the software of their time."""
    gone = (Failure(s, *it) for s, tally in _removed(store).items() for it in _by_boot(tally))
    return [*map(_failure, store.incidents()), *gone]


def of_signature(store: Store, incident: Incident) -> Tally:
    """Tallies the failures that have this incident's signature."""
    signature = incident.manifest.signature
    alike = {it.id: it for it in store.incidents() if it.manifest.signature == signature}
    return _tally(store, _removed(store).get(signature), (alike | {incident.id: incident}).values())


def remember(store: Store, incidents: list[Incident]) -> None:
    """Adds incidents that are about to be removed to the stored tallies."""
    tallies = _removed(store)
    for signature in dict.fromkeys(incident.manifest.signature for incident in incidents):
        alike = [it for it in incidents if it.manifest.signature == signature]
        tallies[signature] = _tally(store, tallies.pop(signature, None), alike)
    # Making room must work on a disk that has none.
    with suppress(OSError):
        codec.write(store.root / _FILE, dict(list(tallies.items())[-_MOST_SIGNATURES:]))


def _failure(incident: Incident) -> Failure:
    it = incident.manifest
    when = it.boot_id, it.monotonic_time
    return Failure(it.signature, *when, it.occurrences, incident.id, it.kernel)


def _by_boot(tally: Tally | None) -> list[tuple[str, int, int]]:
    return tally.get("removed", []) if tally else []


def _removed(store: Store) -> dict[str, Tally]:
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
    # Each boot has one entry, at the time of its first, so that the file stays small.
    boots = {entry[0]: entry for entry in _by_boot(earlier)}
    for m in (incident.manifest for incident in incidents):
        count, occurrences = count + 1, occurrences + m.occurrences
        _, time, in_boot = boots.get(m.boot_id, (m.boot_id, m.monotonic_time, 0))
        boots[m.boot_id] = m.boot_id, time, in_boot + m.occurrences
        found.append(Occurrence(time=m.time, kernel=m.kernel, mesa=m.mesa, slept=m.slept))
        found[-1].update({"boot_id": m.boot_id, "monotonic_time": m.monotonic_time})
    times = store.corrected(map(_reading, found))
    found.sort(key=lambda occurrence: times[_reading(occurrence)])
    tally = Tally(incidents=count, occurrences=occurrences, first=found[0], latest=found[-1])
    return tally | {"removed": list(boots.values())[-_MOST_BOOTS:]}


def _reading(it: Occurrence) -> Reading:
    boot_id, monotonic = it.get("boot_id", UNKNOWN), it.get("monotonic_time", 0)
    return Reading.at(it["time"], boot_id, monotonic, it.get("slept"))
