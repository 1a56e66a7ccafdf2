"""Reads a snapshot of the eBPF rings."""

import functools
import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

from ...model import Entry
from ...model.snapshot import EbpfIndex, FailedCommit, RingIndex
from ..layout import RECORD_HEADER
from . import failures
from .records import Decoder
from .ring import CopiedRing, heads_in, own_index, time_at
from .values import Context

# CPUs stamp a record before they claim its place, so neighbours can be out of order.
_SORT_WINDOW = 4096
_BY_TIME = itemgetter(0)


class EbpfRecording:
    def __init__(self, data: memoryview, index: EbpfIndex, earlier: Sequence[RingIndex]) -> None:
        secret, after = index["secret"], own_index(earlier)
        heads = heads_in(after, secret)
        self._data = data
        self._rings = {
            name: CopiedRing(data, ring, secret, heads.get(name, 0))
            for name, ring in index["rings"].items()
        }
        sites = data[index["sites"]["at"] :][: index["sites"]["bytes"]]
        decoder = Decoder(sites, Context(secret.to_bytes(8, "little"), index["gfp_names"]))
        # A compositor says the same few things on every frame.
        self._text = functools.lru_cache(maxsize=4096)(decoder.text)

        self.torn = sum(ring.torn for ring in self._rings.values())
        failed = index.get("failed_commits", [])
        self._failures = [
            failures.entry(f) for f in failed if not after or f["time"] > after["time"]
        ]
        self._lead_ups = self._take_lead_ups(failed, secret, heads.get("routine", 0))
        self.routine_count = len(self._rings["routine"].offsets)
        self.gaps = [
            (
                time_at(data, ring.offsets[0]) if ring.offsets else index["time"],
                f"{name} ring messages before this point were overwritten",
            )
            for name, ring in self._rings.items()
            if ring.overwritten and not (name == "routine" and index.get("rare_only"))
        ]

    def _take_lead_ups(self, failed: list[FailedCommit], secret: int, since: int) -> list[int]:
        """Takes the routine records that count as rare, each once, out of the routine ones."""
        by_position: dict[int, int] = {}
        for failure in failed:
            copied = CopiedRing(self._data, failure, secret, since)
            by_position |= {copied.position_at(offset): offset for offset in copied.offsets}
        routine = self._rings["routine"]
        for position in by_position:
            at = bisect_left(routine.offsets, position, key=routine.position_at)
            if at < len(routine.offsets) and routine.position_at(routine.offsets[at]) == position:
                del routine.offsets[at]
        return [by_position[position] for position in sorted(by_position)]

    def routine_time(self, index: int) -> int:
        return time_at(self._data, self._rings["routine"].offsets[index])

    def entries(self, routine_limit: int | None) -> Iterator[Entry]:
        skipped = 0 if routine_limit is None else max(self.routine_count - routine_limit, 0)
        routine = islice(self._rings["routine"].offsets, skipped, None)
        runs = (self._rings["rare"].offsets, self._lead_ups, routine)
        messages = (_in_order(self._decoded(offsets)) for offsets in runs)
        return heapq.merge(*messages, self._failures, key=_BY_TIME)

    def _decoded(self, offsets: Iterable[int]) -> Iterator[Entry]:
        data, text = self._data, self._text
        for offset in offsets:
            _, site, length, time, pid = RECORD_HEADER.unpack_from(data, offset)
            values = bytes(data[offset + RECORD_HEADER.size : offset + length])
            yield Entry(time, "ring", text(site, values), pid)


def _in_order(entries: Iterator[Entry]) -> Iterator[Entry]:
    window: list[Entry] = []
    while batch := list(islice(entries, _SORT_WINDOW)):
        window = sorted(window + batch, key=_BY_TIME)
        yield from window[:-_SORT_WINDOW]
        del window[:-_SORT_WINDOW]
    yield from window
