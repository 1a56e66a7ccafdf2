"""Defines the samples that the view gets, each a line of JSON. Times are in nanoseconds."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from ..activity.model import Owner
from ..text import printable
from ..units import SECOND

HISTORY_NS = 60 * SECOND


class Flip(NamedTuple):
    """A flip holds one frame's timing, as in activity.frames.Pace, and its CRTC's name."""

    crtc: str
    time: int
    latency: int | None
    interval: int | None
    missed_vblanks: int
    is_counted: bool


class Batch(NamedTuple):
    """A batch holds the fields of a GPU job that the view shows."""

    owner: Owner
    ring: str
    queued: int
    started: int | None
    ended: int | None
    has_failed: bool = False


class Load(NamedTuple):
    # None for the whole engine, as the PMU sees it.
    owner: Owner | None
    engine: str
    busy: float


class Memory(NamedTuple):
    # None for buffers that are older than the recording.
    owner: Owner | None
    # The GEM buffers that it created, and their bytes.
    buffers: int
    size: int
    # The bytes that fdinfo finds in each region.
    regions: dict[str, int]


class Sample(NamedTuple):
    # The flips and the finished batches are those from here on.
    since: int
    time: int
    flips: list[Flip]
    finished: list[Batch]
    unfinished: list[Batch]
    # None at first, because a load is the difference of two readings.
    loads: list[Load] | None
    memory: list[Memory]
    notes: list[str]
    dropped: dict[str, int]

    def last(self, span: int) -> "Sample":
        since = max(self.time - span, self.since)
        return self._replace(
            since=since,
            flips=[flip for flip in self.flips if flip.time > since],
            finished=[batch for batch in self.finished if (batch.ended or 0) > since],
        )


def encode(sample: Sample) -> bytes:
    return json.dumps(sample._asdict(), separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> Sample:
    """Parses a sample and escapes all its text, since any process can choose its own name."""
    sent: Any = Sample(**json.loads(line))  # Its records are still JSON's lists.
    return Sample(
        sent.since,
        sent.time,
        flips=[Flip(escaped(crtc), *rest) for crtc, *rest in sent.flips],
        finished=_batches(sent.finished),
        unfinished=_batches(sent.unfinished),
        loads=sent.loads
        and [Load(o and _owner(*o), escaped(name), busy) for o, name, busy in sent.loads],
        memory=[
            Memory(owner and _owner(*owner), buffers, size, _with_escaped_keys(regions))
            for owner, buffers, size, regions in sent.memory
        ],
        notes=[escaped(note) for note in sent.notes],
        dropped=_with_escaped_keys(sent.dropped),
    )


# These two caches also let a minute of batches share a few objects.
@lru_cache(1024)
def escaped(text: str) -> str:
    return printable(text).replace("\t", "\\t")


@lru_cache(1024)
def _owner(pid: int, name: str, born: int) -> Owner:
    return Owner(pid, escaped(name), born)


def _batches(decoded: Any) -> list[Batch]:
    return [Batch(_owner(*owner), escaped(ring), *rest) for owner, ring, *rest in decoded]


def _with_escaped_keys(counts: dict[str, int]) -> dict[str, int]:
    return {escaped(key): count for key, count in counts.items()}
