"""Works out each CRTC's pace: frame times, latencies and missed vblanks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ..units import SECOND
from .model import Frame

# A screen that was given nothing to show for this long was at rest, and not late.
PAUSE_NS = SECOND // 4

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class Pace(NamedTuple):
    frame: Frame
    # From the commit to the flip.
    latency: int | None
    # From the flip before. None for the first frame, and for one after a pause.
    interval: int | None
    missed_vblanks: int
    # Whether that comes from the CRTC's counter, and not from the mode's refresh rate.
    is_counted: bool


def paces(frames: Iterable[Frame]) -> Iterator[Pace]:
    previous: dict[tuple[int, int], Frame] = {}
    for frame in frames:
        yield pace_of(frame, previous.get((frame.card, frame.crtc)))
        previous[frame.card, frame.crtc] = frame


def pace_of(frame: Frame, previous: Frame | None) -> Pace:
    """Times a frame against `previous`, the one before it on the same CRTC."""
    latency = None if frame.committed is None else frame.flipped - frame.committed
    is_counted = frame.sequence is not None
    if not previous or (frame.committed or frame.flipped) - previous.flipped > PAUSE_NS:
        missed = latency // frame.period if latency and frame.period else 0
        return Pace(frame, latency, None, missed, is_counted)
    interval = frame.flipped - previous.flipped
    if frame.sequence is not None and previous.sequence is not None:
        vblanks = (frame.sequence - previous.sequence) % 2**32
    else:
        vblanks = round(interval / frame.period) if frame.period else 1
    return Pace(frame, latency, interval, max(vblanks - 1, 0), is_counted)


def percentile(ordered: Sequence[int], percent: float) -> int:
    """Gives a percentile by nearest rank, so that it is a time which occurred."""
    return ordered[max(math.ceil(len(ordered) * percent / 100) - 1, 0)]


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
