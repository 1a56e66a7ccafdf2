"""Reads an incident's manifest, and makes up for what a damaged one no longer says."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from ..model import KINDS, Json
from ..model.outcomes import State
from . import pieces
from .clocks import UNKNOWN_BOOT
from .shapes import fits
from .snapshots import Snapshot

_UNKNOWN = "unknown"
# The keys that every release has written: each one's shape, and what stands in for it.
_REQUIRED: dict[str, tuple[Any, object]] = {
    "monotonic_time": (int, 0),
    "boot_id": (str, UNKNOWN_BOOT),
    "kernel": (str, _UNKNOWN),
    "signature": (str, _UNKNOWN),
    "signal": (str, _UNKNOWN),
    "signal_count": (int, 1),
    **dict.fromkeys(("uid", "pid"), (int | None, None)),
    **dict.fromkeys(("driver", "device", "process", "outcome"), (str | None, None)),
    "seconds_to_outcome": (float | None, None),
    "process_exited": (bool, False),
    "missing": (list[str], []),
    "complete": (bool, True),
}
_OPTIONAL: dict[str, Any] = {
    **dict.fromkeys(("latest_signal_time", "alive_until", "count", "repeats", "slept"), int),
    "lead_signal_time": int | None,
    "mesa": str | None,
}


def has_time(fields: Json) -> bool:
    try:
        datetime.fromisoformat(fields["time"]).astimezone()
    except (KeyError, TypeError, ValueError, OverflowError):
        return False
    return True


def mended(directory: Path, manifest: Json, damage: str | None = None) -> Json:
    """Returns the manifest with all that its readers need, and any damage under `missing`.

    Its `kind` is None if that is lost.
    """
    bad = [k for k, (shape, _) in _REQUIRED.items() if not fits(manifest.get(k, ...), shape)]
    bad += (k for k, shape in _OPTIONAL.items() if k in manifest and not fits(manifest[k], shape))
    bad += [] if has_time(manifest) else ["time"]
    bad += [] if manifest.get("kind") in KINDS else ["kind"]
    bad += [] if manifest.get("outcome_state", State.UNKNOWN) in tuple(State) else ["outcome_state"]
    listed = manifest.get("pieces")
    if not fits(listed, list[Json]) or not all(map(pieces.is_valid, listed or ())):
        bad.append("pieces")
    if not bad:
        return manifest

    result: Json = {key: default for key, (_, default) in _REQUIRED.items()}
    result |= _remains(directory)
    result |= {key: value for key, value in manifest.items() if key not in bad}
    if "pieces" in bad:
        result["pieces"] = pieces.found_in(directory)
    if "time" in bad:
        result["time"] = _time_of(directory)
    result.setdefault("kind", None)
    result.setdefault("latest_signal_time", result["monotonic_time"])
    damage = damage or f"the file is damaged: it has no valid {', '.join(bad)}"
    return result | {"missing": [*result["missing"], f"{pieces.MANIFEST}: {damage}"]}


def _remains(directory: Path) -> Json:
    """Returns what the first snapshot that opens says of the boot and the time."""
    for piece in pieces.found_in(directory):
        if piece["role"] in ("snapshot", "checkpoint"):
            with suppress(OSError, ValueError):
                moment = Snapshot.open(directory / piece["name"]).info
                return {"boot_id": moment.boot_id, "monotonic_time": moment.time}
    return {}


def _time_of(directory: Path) -> str:
    """An incident's ID is its local time."""
    try:
        return datetime.strptime(directory.name[:15], "%Y%m%d-%H%M%S").astimezone().isoformat()
    except (ValueError, OverflowError):
        return datetime.fromtimestamp(directory.stat().st_mtime).astimezone().isoformat()
