"""Reads a snapshot of the kmsg backend's rings."""

import heapq
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

from ...linux import kernel_log
from ...linux.clock import to_monotonic
from ...model import Entry
from ...model.snapshot import KmsgIndex, RingIndex

_RECORD = re.compile(rb"^\d+,(\d+),.*", re.MULTILINE)


def first_sequence_after(indexes: Sequence[RingIndex]) -> int:
    """Gives where an earlier snapshot ended."""
    spans = (span for index in indexes if index["format"] == "kmsg-1" for span in index["spans"])
    return max((end for _, end in spans), default=0)


class KmsgRecording:
    torn = 0

    def __init__(self, data: memoryview, index: KmsgIndex, after: Sequence[RingIndex]) -> None:
        self._clock = index["clock"]
        since = first_sequence_after(after)
        self.log_spans = [range(first, end) for first, end in index["spans"]]
        self._texts, self._starts = {}, {}
        self.gaps: list[tuple[int, str]] = []
        for name, ring in index["rings"].items():
            self._texts[name] = text = data[ring["at"] :][: ring["bytes"]]
            found = (record.start() for record in _RECORD.finditer(text) if int(record[1]) >= since)
            self._starts[name] = starts = array("Q", found)
            if ring["lost_until"] >= since and starts:
                what = "debug and info" if name == "routine" else "other"
                gap = f"the kernel log's {what} lines before this point were overwritten"
                self.gaps.append((self._time(name, 0), gap))

    def _time(self, name: str, index: int) -> int:
        (line,) = self._lines(name, [self._starts[name][index]])
        return to_monotonic(line.stamp, self._clock)

    def _lines(self, name: str, starts: Iterable[int]) -> Iterator[kernel_log.LogLine]:
        records = (_RECORD.match(self._texts[name], start) for start in starts)
        return kernel_log.parse(record[0] for record in records if record)

    def entries(self) -> Iterator[Entry]:
        return iter(())

    def log_lines(self) -> Iterator[kernel_log.LogLine]:
        rare = self._lines("rare", self._starts["rare"])
        routine = self._lines("routine", self._starts["routine"])
        return heapq.merge(rare, routine, key=lambda line: line.sequence)
