"""Groups a log's signals as the daemon would have, in bounded memory."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice, pairwise

from ...detect.corroboration import Corroborator
from ...detect.grouping import QUIET_NS, Group, group_for
from ...errors import FlightrecError
from ...model.signals import Weight
from ..findings import Finding
from .reader import Sighting

# Signals that are out of order by more than this many are not put right.
_SORTED_AT_A_TIME = 10_000
_MOST_OPEN = 32


def incidents_in(sightings: Iterable[Sighting]) -> Iterator[Finding]:
    """Yields the incidents, oldest first, once all the input has been read."""
    try:
        # A database with no name stays in memory while it is small, and then spills to a file.
        with closing(sqlite3.connect("")) as spool:
            spool.execute("CREATE TABLE incident (start REAL, line INTEGER, finding BLOB)")
            rows = (
                (
                    float(group.start),
                    first.line,
                    pickle.dumps(Finding(group.verdict, first.line, first.stamp)),
                )
                for group, first in _groups(_in_context(_in_order(iter(sightings))))
            )
            spool.executemany("INSERT INTO incident VALUES (?, ?, ?)", rows)
            for (finding,) in spool.execute("SELECT finding FROM incident ORDER BY start, line"):
                yield pickle.loads(finding)
    except sqlite3.OperationalError as error:
        raise FlightrecError(
            f"cannot keep this many incidents in a temporary file: {error}",
            "Set TMPDIR to a directory with free space.",
        ) from None


def _in_order(sightings: Iterator[Sighting]) -> Iterator[Sighting]:
    while batch := list(islice(sightings, _SORTED_AT_A_TIME)):
        steps = [later.signal.time - earlier.signal.time for earlier, later in pairwise(batch)]
        # With `journalctl -r`, lines of the same second are the wrong way round too.
        if sum(step < 0 for step in steps) > sum(step > 0 for step in steps):
            batch.reverse()
        yield from sorted(batch, key=lambda sighting: sighting.signal.time)


def _in_context(sightings: Iterable[Sighting]) -> Iterator[Sighting]:
    for _, of_boot in groupby(sightings, lambda sighting: sighting.boot):
        context = Corroborator[Sighting]()
        for sighting in of_boot:
            for signal, origin in context.judge(sighting.signal, sighting):
                yield origin._replace(signal=signal)


def _groups(sightings: Iterable[Sighting]) -> Iterator[tuple[Group, Sighting]]:
    # The one that has been quiet for longest comes first.
    opened: dict[Group, Sighting] = {}
    early: Sighting | None = None
    for sighting in sightings:
        signal = sighting.signal
        near = [
            group
            for group, first in opened.items()
            if group.start - QUIET_NS < signal.time < group.latest + QUIET_NS
            and first.boot == sighting.boot
        ]
        if group := group_for(signal, near):
            group.add(signal)
            opened[group] = opened.pop(group)
        elif signal.weight != Weight.FOLLOW_UP:
            group = Group.of(signal)
            opened[group] = sighting
            if early and early.signal.time == signal.time and group.accepts(early.signal):
                group.add(early.signal)
        elif signal.process and sighting.stamp:
            # Within one second, nothing shows that a log is in reverse.
            early = sighting
        if len(opened) > _MOST_OPEN:
            quietest = next(iter(opened))
            yield quietest, opened.pop(quietest)
    yield from opened.items()
