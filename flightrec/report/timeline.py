"""Puts one boot's evidence on one clock.

An incident, its aftermath and the present are a series of snapshots that overlap. Each
adds only what is new, so nothing is shown twice.
"""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter

from ..backends import LogRecording, Recording
from ..backends.readers import open_ring
from ..linux import clock, kernel_log
from ..linux.kernel_log import DEBUG, LEVELS, LogLine
from ..model import Entry
from ..model.snapshot import RingIndex
from ..store.snapshots import Snapshot
from ..units import counted

# How the records of those levels begin.
_WARNINGS = tuple(b"%d," % level for level in range(LEVELS.index("warn") + 1))


@dataclass(frozen=True)
class Part:
    snapshot: Snapshot
    # Records as /dev/kmsg gave them.
    log: Iterable[bytes]


@dataclass
class Timeline:
    parts: list[Part]
    since: int = 0
    routine_limit: int | None = None
    landmarks: list[Entry] = field(default_factory=list)
    # What the journal has of the kernel log, for where the parts end; see Evidence.
    late_log: list[tuple[int, int, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._recordings: list[Recording] = []
        self._log_rings: dict[int, LogRecording] = {}
        previous: dict[str, RingIndex] = {}
        for number, part in enumerate(self.parts):
            for index in part.snapshot.info.rings:
                recording = open_ring(part.snapshot.data, index, list(previous.values()))
                previous[index["format"]] = index
                self._recordings.append(recording)
                if isinstance(recording, LogRecording):
                    self._log_rings[number] = recording

    @property
    def torn(self) -> int:
        return sum(recording.torn for recording in self._recordings)

    @property
    def left_out(self) -> int:
        return sum(map(self._left_out_of, self._recordings))

    def _left_out_of(self, recording: Recording) -> int:
        if self.routine_limit is None:
            return 0
        count = max(recording.routine_count - self.routine_limit, 0)
        return count if count and recording.routine_time(count - 1) >= self.since else 0

    def entries(self) -> Iterator[Entry]:
        merged = heapq.merge(
            sorted([*self._ring_gaps(), *self._notes(), *self.landmarks], key=itemgetter(0)),
            *(recording.entries(self.routine_limit) for recording in self._recordings),
            self._kernel_log(),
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

    def _ring_gaps(self) -> Iterator[Entry]:
        for recording in self._recordings:
            yield from (Entry(time, "gap", text) for time, text in recording.gaps)
            if count := self._left_out_of(recording):
                yield Entry(
                    recording.routine_time(count),
                    "gap",
                    f"left out before this point: {counted(count, 'routine message')}, "
                    "which --all shows",
                )

    def _notes(self) -> Iterator[Entry]:
        notes = (note for part in self.parts for note in part.snapshot.info.notes)
        return iter(dict.fromkeys(notes))

    def _kernel_log(self) -> Iterator[Entry]:
        expected = time = stamp = 0
        samples: list[tuple[int, int]] = []
        for number, part in enumerate(self.parts):
            samples, ring = part.snapshot.info.log_clock, self._log_rings.get(number)
            held = ring.log_spans if ring else []
            for line in self._log_lines(part, ring):
                if line.sequence < expected:
                    continue
                time = max(time, clock.to_monotonic(line.stamp, samples))
                # Within its spans, a ring accounts for its own losses.
                if lost := _count_outside(range(expected, line.sequence), held):
                    lines = counted(lost, "kernel log line")
                    yield Entry(time, "gap", f"overwritten before this point: {lines}")
                expected, stamp = line.sequence + 1, line.stamp
                if line.facility:
                    # Any program that can write to /dev/kmsg can word a line as the kernel would.
                    yield Entry(time, "user", line.text, None, LEVELS[line.level])
                elif ring and line.level == DEBUG:
                    yield Entry(time, "ring", line.text)
                else:
                    yield Entry(time, "kernel", line.text, None, LEVELS[line.level])
        for late_stamp, level, text in self.late_log:
            if late_stamp > stamp:
                time = max(time, clock.to_monotonic(late_stamp, samples))
                yield Entry(time, "kernel", text, None, LEVELS[level])

    def _log_lines(self, part: Part, ring: LogRecording | None) -> Iterator[LogLine]:
        if not ring:
            return kernel_log.parse(part.log)
        others = (
            line
            for line in kernel_log.parse(part.log)
            if not any(line.sequence in span for span in ring.log_spans)
        )
        return heapq.merge(others, ring.log_lines(self.routine_limit), key=attrgetter("sequence"))


def _count_outside(numbers: range, spans: list[range]) -> int:
    shared = (range(max(numbers.start, s.start), min(numbers.stop, s.stop)) for s in spans)
    return len(numbers) and len(numbers) - sum(map(len, shared))
