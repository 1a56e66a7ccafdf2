"""Keeps count of how old each incident certainly is, which is what `max_age` goes by.

A wall clock can be years out, so it proves nothing alone. What always counts is the time for which
the machine has run or slept. The time for which it was off counts once two boots in a row have had
a synchronised clock, and the second has not contradicted the first.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

from ..linux import clock
from ..model import codec
from .clocks import Reading

_FILE = "ages.json"


class _Age(TypedDict):
    """Types what is known of one incident's age, in nanoseconds."""

    at_least: int
    # When it already existed, by a synchronised clock.
    existed_at: int | None


class _Count(TypedDict):
    """Types the file, which says how far the counting has got."""

    format: Literal[1]
    boot_id: str
    uptime: int
    # The latest reading of a synchronised clock in that boot, and in the one before it.
    synchronised: int | None
    synchronised_before: int | None
    ages: dict[str, _Age]


def certain_ages(root: Path, incident_ids: Iterable[str]) -> dict[str, int]:
    """Brings the store's count up to date, and gives each incident's age in nanoseconds."""
    now, is_synchronised = Reading.now(), clock.is_synchronised()
    uptime = now.monotonic + (now.slept or 0)
    count = _Count(
        format=1, boot_id="", uptime=0, synchronised=None, synchronised_before=None, ages={}
    )
    # Without the file the count begins anew, and so incidents are only kept for longer.
    with suppress(OSError, ValueError):
        count = codec.read(_Count, root / _FILE)
    if count["boot_id"] != now.boot_id:
        count |= {"synchronised_before": count["synchronised"], "synchronised": None, "uptime": 0}
    before, ages = count["synchronised_before"], {}
    for incident_id in incident_ids:
        age = _Age(at_least=0, existed_at=None)
        if incident_id in count["ages"]:
            age = count["ages"][incident_id]
            age["at_least"] += max(uptime - count["uptime"], 0)
        if is_synchronised:
            age["existed_at"] = existed_at = age["existed_at"] or now.wall - age["at_least"]
            if before and before <= now.wall:
                age["at_least"] = max(age["at_least"], before - existed_at)
        ages[incident_id] = age
    if ages or count["ages"]:
        count |= {"boot_id": now.boot_id, "uptime": uptime, "ages": ages}
        count["synchronised"] = now.wall if is_synchronised else count["synchronised"]
        # Making room must work on a disk that has none.
        with suppress(OSError):
            codec.write(root / _FILE, count)
    return {incident_id: age["at_least"] for incident_id, age in ages.items()}
