"""Works out when things happened, although the wall clock may have been wrong.

Within a boot, the time since boot says it all. The order of boots is known too, so only the
time for which the machine was off has to come from the wall clock. Where its readings disagree
about that, the shortest time that is possible counts: evidence is then never hidden or removed
for being older than it is.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from ..linux import clock
from ..model.incident import UNKNOWN
from ..units import SECOND

# Clocks drift, and are set by this much without having been wrong.
DRIFT = 120 * SECOND
# A clock that is out by less than a day probably has the wrong time zone. Its latest setting is
# then trusted, and not the one that gives the shortest time.
_DAY = 86400 * SECOND
_LONGEST_SLEEP = 30 * _DAY


class Reading(NamedTuple):
    """Holds what the clocks said at one instant, in nanoseconds."""

    boot_id: str
    monotonic: int
    wall: int
    # How long that boot had slept, which CLOCK_MONOTONIC leaves out. Not all files record it.
    slept: int | None = None

    @classmethod
    def now(cls) -> "Reading":
        return cls(clock.boot_id(), time.monotonic_ns(), time.time_ns(), clock.slept())

    @classmethod
    def at(cls, time: datetime, boot_id: str, monotonic: int, slept: int | None) -> "Reading":
        wall = round(time.timestamp() * 10**6) * 1000
        return cls(boot_id, monotonic, wall, slept) if monotonic else cls(UNKNOWN, 0, wall)


def corrected(
    readings: Iterable[Reading], boots: Sequence[str], now: Reading
) -> dict[Reading, int]:
    """Returns each reading's wall time by the clock as it is set `now`.

    `boots` are the IDs of those whose order is known, oldest first.
    """
    by_boot: dict[str, list[Reading]] = defaultdict(list)
    for reading in sorted({*readings, now}, key=lambda r: (r.monotonic, r.wall)):
        by_boot[reading.boot_id].append(reading)
    present = _Boot(by_boot.pop(now.boot_id))
    present.began = now.wall - present.uptimes[now]

    times = {reading: reading.wall for reading in by_boot.pop(UNKNOWN, ())}
    earlier = [_Boot(by_boot.pop(boot)) for boot in dict.fromkeys(boots) if boot in by_boot]
    _place(earlier, present)
    # The boots whose order is not known go by their wall clock, unless their own monotonic clock
    # contradicts that.
    for of_boot in by_boot.values():
        if all(a.wall <= b.wall + DRIFT for a, b in pairwise(of_boot)):
            times |= {reading: reading.wall for reading in of_boot}
        else:
            earlier.append(_Boot(of_boot))
            _place(earlier[-1:], present)
    for boot in (*earlier, present):
        times |= {reading: boot.began + uptime for reading, uptime in boot.uptimes.items()}
    return times


class _Boot:
    """Holds one boot's readings, which are given oldest first."""

    def __init__(self, readings: list[Reading]) -> None:
        self._readings = readings
        self.assume(_LONGEST_SLEEP)
        # When it began by today's clock.
        self.began = 0

    def assume(self, longest_sleep: int) -> None:
        """Takes unexplained gains of the wall clock for sleep, if they are shorter than this."""
        readings, sleeps = self._readings, _sleep(self._readings, longest_sleep)
        # Each reading's time since boot, with sleep.
        self.uptimes = {r: r.monotonic + s for r, s in zip(readings, sleeps, strict=True)}
        self.first, self.last = min(self.uptimes.values()), max(self.uptimes.values())
        # When the boot began by each setting that its clock had, the latest setting first.
        self.claims: list[int] = []
        for reading, uptime in reversed(self.uptimes.items()):
            if not self.claims or abs(reading.wall - uptime - self.claims[-1]) > DRIFT:
                self.claims.append(reading.wall - uptime)

    def ends(self, errors: list[int], latest: int) -> list[int]:
        """Returns when it may have ended, by clocks that were so far behind today's."""
        ends = (claim + error + self.last for error in errors for claim in self.claims)
        return [end for end in ends if end <= latest + DRIFT]


def _sleep(readings: list[Reading], longest: int) -> list[int]:
    """Gives the sleep before each reading.

    Where unrecorded, a lasting gain of the clock is sleep.
    """
    leads = [reading.wall - reading.monotonic for reading in readings]
    known = [reading.slept for reading in readings]
    # The time slept never falls, nor does the wall clock's true lead over the monotonic one. So a
    # later value of either is an upper bound for the earlier ones.
    bounds = known.copy()
    for index in reversed(range(len(readings) - 1)):
        leads[index] = min(leads[index : index + 2])
        if bounds[index] is None:
            bounds[index] = bounds[index + 1]
    gains = [b - a if b - a < longest else 0 for a, b in pairwise(leads)]
    # Counted back from the first that is known, so that those before it join up with it.
    first = next((index for index, value in enumerate(known) if value is not None), 0)
    total = max((known[first] or 0) - sum(gains[:first]), 0)
    found = []
    for value, bound, gain in zip(known, bounds, [0, *gains], strict=True):
        total = total + gain if value is None else value
        total = total if bound is None else min(total, bound)
        found.append(total)
    return found


def _place(earlier: list[_Boot], present: _Boot) -> None:
    """Finds when each of these began, from the latest one back."""
    later = [present]
    # How far behind today's clock each setting was that a later boot had.
    errors = [present.began - claim for claim in present.claims]
    # When a boot would have ended if the machine had never been off since.
    never_off = present.began + present.first
    for boot in reversed(earlier):
        next_start = later[-1].began + later[-1].first
        possible = boot.ends(errors, next_start) or boot.ends(errors, never_off)
        if not possible:
            boot.assume(longest_sleep=0)
            possible = boot.ends(errors, next_start)
        end = next((end for end in possible if end >= max(possible) - _DAY), next_start)
        # Unless it overlaps by mere drift, a later boot had a clock that was behind.
        end = min(end, next_start if end <= next_start + DRIFT else never_off)
        boot.began = end - boot.last
        if end > next_start:
            for after, before in pairwise(later):
                if before.began + before.first < end:
                    before.began = after.began + after.first - before.last
        later.append(boot)
        for before, after in pairwise(reversed(later)):
            after.began = max(after.began, before.began + before.last - after.first)
        never_off -= boot.last - boot.first
        for claim in boot.claims:
            if all(abs(boot.began - claim - error) > DRIFT for error in errors):
                errors.append(boot.began - claim)
