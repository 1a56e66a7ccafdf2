"""Puts one boot's evidence on one clock.

An incident, its aftermath and the present are a series of snapshots that overlap. Each
adds only what is new, so nothing is shown twice.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter, itemgetter

from ..backends import Recording
from ..backends.kmsg.recording import KmsgRecording
from ..backends.readers import open_ring
from ..backends.tracefs.recording import TracefsRecording
from ..ebpf.reading import failures
from ..ebpf.reading.recording import EbpfRecording
from ..linux import clock, kernel_log
from ..linux.kernel_log import DEBUG, LEVELS, LogLine
from ..model import Entry
from ..model.requests import Request
from ..model.snapshot import FailedCommit, RingIndex
from ..store.snapshots import Snapshot
from ..units import SECOND, counted
from . import requests
from .messages import Messages
from .services import ServiceLine

# A record of /dev/kmsg begins with its level, so warnings and worse are found without parsing.
_WARNINGS = tuple(b"%d," % level for level in range(LEVELS.index("warn") + 1))
# The facility of what people and test suites write to /dev/kmsg. Services name their own.
_USER = 1
_LONGEST_CHECK_NS = SECOND


@dataclass(frozen=True)
class Part:
    snapshot: Snapshot
    # Records as /dev/kmsg gave them.
    log: Iterable[bytes]


class PlainMessages:
    """Numbers the ring messages that have no call sites, and reads each only when it is wanted."""

    def __init__(self, recordings: list[KmsgRecording | TracefsRecording], since: int) -> None:
        self._recordings = recordings
        self._starts = [0, *accumulate(recording.count() for recording in recordings)]
        self._first = 0
        self._first = bisect_left(range(self._starts[-1]), since, key=lambda it: self[it].time)

    def __len__(self) -> int:
        return self._starts[-1] - self._first

    def __getitem__(self, number: int) -> Entry:
        number += self._first
        which = bisect_right(self._starts, number) - 1
        return self._recordings[which].entry(number - self._starts[which])


@dataclass
class Timeline:
    """Owns one boot's opened rings, and merges them with its log, notes and landmarks."""

    parts: list[Part]
    since: int = 0
    landmarks: list[Entry] = field(default_factory=list)
    # What the journal has of the kernel log, for where the parts end; see Evidence.
    late_log: list[tuple[int, int, str]] = field(default_factory=list)
    # Whether a failed request lists its unchanged properties too.
    is_complete: bool = True

    def __post_init__(self) -> None:
        self._recordings: list[Recording] = []
        self._log_rings: dict[int, KmsgRecording] = {}
        previous: dict[str, RingIndex] = {}
        for number, part in enumerate(self.parts):
            for index in part.snapshot.info.rings:
                recording = open_ring(part.snapshot.data, index, list(previous.values()))
                previous[index["format"]] = index
                self._recordings.append(recording)
                if isinstance(recording, KmsgRecording):
                    self._log_rings[number] = recording
        self._sited = [it for it in self._recordings if isinstance(it, EbpfRecording)]

    @property
    def torn(self) -> int:
        return sum(recording.torn for recording in self._recordings)

    @property
    def began(self) -> int:
        """Gives the time of the daemon's first remark, which is that it has started."""
        return min((note.time for note in self._notes() if note.source == "flightrec"), default=0)

    @property
    def start_up_end(self) -> int:
        """Gives the time up to which the drivers' start-up was kept, if it was."""
        infos = (part.snapshot.info for part in self.parts)
        return max((info.time for info in infos if info.is_start_up), default=0)

    @property
    def end(self) -> int:
        return max((part.snapshot.info.time for part in self.parts), default=0)

    def messages(self) -> Messages:
        """Gives the ring's messages that have call sites."""
        return Messages(self._sited, self.since)

    def plain_messages(self) -> PlainMessages:
        """Gives its other messages."""
        plain = [it for it in self._recordings if isinstance(it, KmsgRecording | TracefsRecording)]
        return PlainMessages(plain, self.since)

    def holes(self) -> list[int]:
        """Gives the times before which some of those are missing."""
        return [time for recording in self._sited for time, _ in recording.gaps]

    def failed_commits(self) -> list[FailedCommit]:
        return [f for it in self._sited for f in it.failed_commits if f["time"] >= self.since]

    def messages_before(self, failure: FailedCommit, count: int) -> list[Entry]:
        """Gives the last that the ring has from a failed commit's process, up to its failure."""
        found: list[Entry] = []
        for recording in reversed(self._sited):
            times, offsets = recording.columns.times, recording.columns.offsets
            first = bisect_left(times, failure["time"] - _LONGEST_CHECK_NS)
            for offset in reversed(offsets[first : bisect_right(times, failure["time"])]):
                if len(found) < count and (it := recording.entry_at(offset)).pid == failure["pid"]:
                    found.append(it)
        return found[::-1]

    def failure_totals(self) -> tuple[int, int]:
        return max((recording.failure_totals for recording in self._sited), default=(0, 0))

    def requests(self) -> list[Request]:
        found = {it.time: it for part in self.parts for it in part.snapshot.info.requests}
        return [found[time] for time in sorted(found) if time >= self.since]

    def entries(self, *, with_ring: bool = True) -> Iterator[Entry]:
        """Yields every line, or all but those of messages() and plain_messages()."""
        events = [
            *(Entry(time, "gap", text) for it in self._recordings for time, text in it.gaps),
            *self._notes(),
            *self.landmarks,
            *map(failures.entry, self.failed_commits()),
            *(requests.entry(request, in_full=self.is_complete) for request in self.requests()),
        ]
        merged = heapq.merge(
            sorted(events, key=itemgetter(0)),
            *(it.entries() for it in self._recordings if with_ring),
            self._kernel_log(with_ring=with_ring),
            key=itemgetter(0),
        )
        since = self.since
        return (entry for entry in merged if entry.time >= since)

    def warnings(self) -> Iterator[Entry]:
        """Yields the kernel's own lines that are warnings or worse, and parses no others."""
        sequence = stamp = -1
        samples: list[tuple[int, int]] = []
        for part in self.parts:
            samples = part.snapshot.info.log_clock
            for line in kernel_log.parse(r for r in part.log if r.startswith(_WARNINGS)):
                if line.sequence > sequence:
                    sequence, stamp = line.sequence, line.stamp
                    yield from self._since(line.stamp, samples, line.level, line.text)
        for late_stamp, level, text in self.late_log:
            if late_stamp > stamp and level < len(_WARNINGS):
                yield from self._since(late_stamp, samples, level, text)

    def _since(
        self, stamp: int, samples: list[tuple[int, int]], level: int, text: str
    ) -> Iterator[Entry]:
        if (time := clock.to_monotonic(stamp, samples)) >= self.since:
            yield Entry(time, "kernel", text, None, LEVELS[level])

    def _notes(self) -> Iterator[Entry]:
        notes = (note for part in self.parts for note in part.snapshot.info.notes)
        return iter(dict.fromkeys(notes))

    def _kernel_log(self, *, with_ring: bool) -> Iterator[Entry]:
        expected = time = stamp = 0
        samples: list[tuple[int, int]] = []
        for number, part in enumerate(self.parts):
            samples, ring = part.snapshot.info.log_clock, self._log_rings.get(number)
            held = ring.log_spans if ring else []
            for line in _log_lines(part, ring, with_ring=with_ring):
                if line.sequence < expected:
                    continue
                time = max(time, clock.to_monotonic(line.stamp, samples))
                # Lines that the kmsg backend was keeping are not counted here, since its ring
                # reports its own gaps.
                if lost := _count_outside(range(expected, line.sequence), held):
                    lines = counted(lost, "kernel log line")
                    yield Entry(time, "gap", f"overwritten before this point: {lines}")
                expected, stamp = line.sequence + 1, line.stamp
                if line.facility:
                    # Any program that can write to /dev/kmsg can word a line as the kernel would.
                    is_routine = line.facility != _USER and line.level >= len(_WARNINGS)
                    kind = ServiceLine if is_routine else Entry
                    yield kind(time, "user", line.text, None, LEVELS[line.level])
                elif ring and line.level == DEBUG:
                    if with_ring or not any(line.sequence in span for span in held):
                        yield Entry(time, "ring", line.text)
                else:
                    yield Entry(time, "kernel", line.text, None, LEVELS[line.level])
        for late_stamp, level, text in self.late_log:
            if late_stamp > stamp:
                time = max(time, clock.to_monotonic(late_stamp, samples))
                yield Entry(time, "kernel", text, None, LEVELS[level])


def _log_lines(part: Part, ring: KmsgRecording | None, *, with_ring: bool) -> Iterator[LogLine]:
    if not ring:
        return kernel_log.parse(part.log)
    others = kernel_log.outside(part.log, ring.log_spans)
    own = ring.log_lines() if with_ring else ring.other_lines()
    return heapq.merge(kernel_log.parse(others), own, key=attrgetter("sequence"))


def _count_outside(numbers: range, spans: list[range]) -> int:
    shared = (range(max(numbers.start, s.start), min(numbers.stop, s.stop)) for s in spans)
    return len(numbers) and len(numbers) - sum(map(len, shared))
