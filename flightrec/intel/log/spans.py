"""Finds which call wrote each byte of a batch, in a log made with the scan method."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable


class Spans:
    def __init__(self, spans: Iterable[tuple[int, int, int, int]]) -> None:
        """Each span is a call, a buffer, a start and an end."""
        # All buffers lie on one line, with a buffer's number above its offsets.
        waiting = sorted(
            (
                (buffer << 32 | start, buffer << 32 | end, call)
                for call, buffer, start, end in spans
            ),
            reverse=True,
        )
        self._edges = sorted({edge for span in waiting for edge in span[:2]})
        # The call that owns the bytes before each edge, and then those after the last.
        self.calls = [0]
        begun: list[tuple[int, int]] = []
        for edge in self._edges:
            while waiting and waiting[-1][0] <= edge:
                _, end, call = waiting.pop()
                heapq.heappush(begun, (-call, end))
            while begun and begun[0][1] <= edge:
                heapq.heappop(begun)
            self.calls.append(-begun[0][0] if begun else 0)

    def call_at(self, buffer: int, offset: int) -> int:
        """Returns the number of the call that wrote at this offset, or 0 if none did."""
        return self.calls[bisect_right(self._edges, buffer << 32 | offset)]
