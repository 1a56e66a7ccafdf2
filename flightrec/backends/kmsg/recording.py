"""Reads a snapshot of the kmsg backend's rings."""

import heapq
import re
from collections.abc import Iterator, Sequence

from ...linux import kernel_log
from ...linux.clock import to_monotonic
from ...model import Entry
from ...model.snapshot import KmsgIndex, RingIndex

_RECORD = re.compile(rb"^\d+,(\d{1,20}),.*", re.MULTILINE)


def first_sequence_after(indexes: Sequence[RingIndex]) -> int:
    """Gives where an earlier snapshot ended."""
    spans = (span for index in indexes if index["format"] == "kmsg-1" for span in index["spans"])
    return max((end for _, end in spans), default=0)


class KmsgRecording:
    torn = 0

    def __init__(self, data: memoryview, index: KmsgIndex, after: Sequence[RingIndex]) -> None:
        self._since = first_sequence_after(after)
        self.log_spans = [range(first, end) for first, end in index["spans"]]
        self._texts: dict[str, memoryview] = {}
        self.gaps: list[tuple[int, str]] = []
        for name, ring in index["rings"].items():
            self._texts[name] = data[ring["at"] :][: ring["bytes"]]
            if ring["lost_until"] >= self._since and (oldest := next(self._lines(name), None)):
                what = "debug and info" if name == "routine" else "other"
                gap = f"the kernel log's {what} lines before this point were overwritten"
                self.gaps.append((to_monotonic(oldest.stamp, index["clock"]), gap))

    def _lines(self, name: str) -> Iterator[kernel_log.LogLine]:
        records = _RECORD.finditer(self._texts[name])
        return kernel_log.parse(record[0] for record in records if int(record[1]) >= self._since)

    def entries(self) -> Iterator[Entry]:
        return iter(())

    def log_lines(self) -> Iterator[kernel_log.LogLine]:
        rare, routine = self._lines("rare"), self._lines("routine")
        return heapq.merge(rare, routine, key=lambda line: line.sequence)
