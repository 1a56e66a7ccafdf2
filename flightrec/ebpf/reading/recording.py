"""Reads a snapshot of the eBPF rings."""

import functools
import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

from ...model import Entry
from ...model.snapshot import EbpfIndex, FailedCommit, RingIndex
from .framing import BY_FORMAT
from .records import Decoder
from .ring import CopiedRing, heads_in, own_index
from .values import Context

# CPUs stamp a record before they claim its place, so neighbours can be out of order.
_SORT_WINDOW = 4096
_BY_TIME = itemgetter(0)

# Its time, its call site, whether it is from the rare ring, and its offset in the snapshot.
Message = tuple[int, int, bool, int]


class EbpfRecording:
    def __init__(self, data: memoryview, index: EbpfIndex, earlier: Sequence[RingIndex]) -> None:
        secret, after = index["secret"], own_index(earlier)
        heads = heads_in(after, secret)
        self._data, self.secret, self._framing = data, secret, BY_FORMAT[index["format"]]
        self._rings = {
            name: CopiedRing(data, ring, secret, heads.get(name, 0), self._framing)
            for name, ring in index["rings"].items()
        }
        sites = data[index["sites"]["at"] :][: index["sites"]["bytes"]]
        decoder = Decoder(sites, Context(secret.to_bytes(8, "little"), index["gfp_names"]))
        # A compositor says the same few things on every frame.
        self._text = functools.lru_cache(maxsize=4096)(decoder.text)
        self.device_of = decoder.device_of

        self.torn = sum(ring.torn for ring in self._rings.values())
        failed = index.get("failed_commits", [])
        self.failed_commits = [f for f in failed if not after or f["time"] > after["time"]]
        self.failure_totals = index.get("failure_totals", (0, 0))
        self._lead_ups = self._take_lead_ups(failed, secret, heads.get("routine", 0))
        self.gaps = [
            (
                self._framing.header(data, ring.offsets[0])[2] if ring.offsets else index["time"],
                f"{name} ring messages before this point were overwritten",
            )
            for name, ring in self._rings.items()
            if ring.overwritten and not (name == "routine" and index.get("rare_only"))
        ]

    def _take_lead_ups(self, failed: list[FailedCommit], secret: int, since: int) -> list[int]:
        """Takes the records that led up to failed commits, each once, out of the routine ones."""
        by_position: dict[int, int] = {}
        for failure in failed:
            copied = CopiedRing(self._data, failure, secret, since, self._framing)
            by_position |= {copied.position_at(offset): offset for offset in copied.offsets}
        routine = self._rings["routine"]
        for position in by_position:
            at = bisect_left(routine.offsets, position, key=routine.position_at)
            if at < len(routine.offsets) and routine.position_at(routine.offsets[at]) == position:
                del routine.offsets[at]
        return [by_position[position] for position in sorted(by_position)]

    def messages(self) -> Iterator[Message]:
        """Yields them oldest first, without formatting any."""
        runs = (self._rings["rare"].offsets, self._lead_ups, self._rings["routine"].offsets)
        found = (_in_order(self._headers(run, is_rare=run is runs[0])) for run in runs)
        return heapq.merge(*found)

    def entries(self) -> Iterator[Entry]:
        return (self.entry_at(message[3]) for message in self.messages())

    def entry_at(self, offset: int) -> Entry:
        site, length, time, pid = self._framing.header(self._data, offset)
        values = bytes(self._data[offset + self._framing.header_bytes : offset + length])
        return Entry(time, "ring", self._text(site, values), pid)

    def _headers(self, offsets: Iterable[int], *, is_rare: bool) -> Iterator[Message]:
        data, header = self._data, self._framing.header
        for offset in offsets:
            site, _, time, _ = header(data, offset)
            yield time, site, is_rare, offset


def _in_order(messages: Iterator[Message]) -> Iterator[Message]:
    window: list[Message] = []
    while batch := list(islice(messages, _SORT_WINDOW)):
        window = sorted(window + batch, key=_BY_TIME)
        yield from window[:-_SORT_WINDOW]
        del window[:-_SORT_WINDOW]
    yield from window
