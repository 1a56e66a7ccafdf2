"""How often each failure has come, counting the incidents that the store's limits removed."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NotRequired, TypedDict

from ..durable import write_json
from ..model import Json
from .clocks import Reading
from .incidents import Incident, Store
from .manifests import has_time
from .shapes import fits, read_json

_FILE = "removed.json"
_MOST_SIGNATURES = 200
_ENDS = ("first", "latest")
_SHOWN = ("time", "kernel", "mesa")


class _Occurrence(TypedDict):
    time: str
    kernel: str | None
    mesa: str | None
    # These place it, if the wall clock was wrong.
    boot_id: NotRequired[str]
    monotonic_time: NotRequired[int]
    slept: NotRequired[int | None]


class _Tally(TypedDict):
    incidents: int
    occurrences: int
    first: _Occurrence
    latest: _Occurrence


def of_signature(store: Store, signature: str) -> Json:
    """`incidents`, `occurrences`, and the `first` and `latest` with their time, kernel and Mesa."""
    stored = (i for i in store.with_salvaged() if i.manifest["signature"] == signature)
    tally = _tally(store, _removed(store).get(signature), stored)
    return tally | {end: {key: tally[end][key] for key in _SHOWN} for end in _ENDS if end in tally}


def remember(store: Store, incidents: list[Incident]) -> None:
    """Call before removing them."""
    tallies = _removed(store)
    for signature in dict.fromkeys(incident.manifest["signature"] for incident in incidents):
        alike = (i for i in incidents if i.manifest["signature"] == signature)
        tallies[signature] = _tally(store, tallies.pop(signature, None), alike)
    # Making room must work on a disk that has none.
    with suppress(OSError):
        write_json(store.root / _FILE, dict(list(tallies.items())[-_MOST_SIGNATURES:]))


def _removed(store: Store) -> Json:
    try:
        tallies = read_json(store.root / _FILE, Json)
    except (OSError, ValueError):
        return {}
    return {
        signature: tally
        for signature, tally in tallies.items()
        if fits(tally, _Tally) and all(has_time(tally[end]) for end in _ENDS)
    }


def _tally(store: Store, earlier: Json | None, incidents: Iterable[Incident]) -> Json:
    tally: Json = dict(earlier or {"incidents": 0, "occurrences": 0})
    occurrences = [tally[end] for end in _ENDS if end in tally]
    for incident in incidents:
        manifest = incident.manifest
        tally["incidents"] += 1
        tally["occurrences"] += manifest.get("count", 1) + manifest.get("repeats", 0)
        occurrences.append({key: manifest.get(key) for key in _Occurrence.__annotations__})
    if occurrences:
        times = store.corrected(map(Reading.of_manifest, occurrences))
        occurrences.sort(key=lambda occurrence: times[Reading.of_manifest(occurrence)])
        tally["first"], tally["latest"] = occurrences[0], occurrences[-1]
    return tally
