"""Chooses what a report of limited size shows of one boot's timeline.

Each sort of line gets a share of the room, and within that keeps the lines that are nearest to the
incident. So a flood of one sort costs no other anything.
"""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from operator import attrgetter
from typing import NamedTuple, TypeVar

from ..detect import log_lines
from ..linux.kernel_log import LEVELS
from ..model import Entry
from ..units import SECOND, counted
from . import folding
from .assemble import Boot
from .folding import Folder, FrameOfMessages

_Key = TypeVar("_Key")

# The timeline begins this long before the incident, which is longer than any driver's timeout.
LEAD_UP_NS = 30 * SECOND
_LEAST_LEAD_UP_NS = 2 * SECOND
_BOOT_NS = 60 * SECOND
# A second before the present counts as this many from the incident.
_PRESENT_FACTOR = 100
_HEAD_BYTES, _FOLD_BYTES = 34, 160
_WARNINGS = LEVELS[: LEVELS.index("warn") + 1]
# Tells redaction that messages are missing here, and is not shown.
UNSEEN_GAP = ""


class Sort(Enum):
    """Has what a sort of line is called, and its weight when there is too little room."""

    RARE = "rare message", 4
    ROUTINE = "routine message", 2
    START_UP = "start-up message", 4
    EVENT = "mark or event", 2
    WARNING = "kernel warning or GPU log line", 2
    BOOT = "boot log line", 2
    LOG = "other kernel log line", 2
    JOURNAL = "journal line", 1

    def __init__(self, noun: str, weight: int) -> None:
        self.noun, self.weight = noun, weight


class _Item(NamedTuple):
    # This is the distance from the incident, negated, so that a heap drops the farthest line first.
    nearness: int
    number: int
    time: int
    size: int
    # How many lines of its sort came before it, and how many it stands for.
    before: int
    lines: int
    content: Entry | list[FrameOfMessages]
    # Its place among the messages that have call sites.
    place: int | None


class Shown(NamedTuple):
    lead_up: list[Entry]
    earlier: list[Entry]
    left_out: Counter[Sort]


class Excerpt:
    """Owns the lines of one boot's timeline that may be shown, by their sort."""

    def __init__(self, boot: Boot, limit: int, is_hidden: Callable[[Entry], bool]) -> None:
        """Holds at most `limit` bytes of each sort. What `is_hidden` picks will take no room."""
        self._moment, self._end, self._limit = boot.moment, boot.timeline.end, limit
        # A run of failures can be long, so the signal that names it and its last one count too.
        manifest = boot.stored and boot.stored.incident.manifest
        later = {manifest.lead_signal_time or 0, manifest.latest_signal_time} if manifest else set()
        self._later_moments = [it for it in later if it - boot.moment > SECOND]
        self._items: dict[Sort, list[_Item]] = defaultdict(list)
        self._sizes: Counter[Sort] = Counter()
        self._counts: Counter[Sort] = Counter()
        self._lasts: dict[Sort, int] = {}
        self._farthest: dict[Sort, float] = defaultdict(lambda: -math.inf)
        self._number = 0
        timeline, barriers = boot.timeline, []
        self._messages = messages = timeline.messages()
        for entry in timeline.entries(with_sited=False):
            size = 0 if is_hidden(entry) else _size(entry)
            self._add(_sort_of(entry), entry.time, size, 1, entry)
            barriers += [entry.time] if size and messages.times else []
        self._split = self._lead_up_start(timeline.began)
        self._start_up_end = min(timeline.start_up_end, self._split)
        landmarks = [self._moment, *self._later_moments, self._end]
        landmarks += (failure["time"] for failure in timeline.failed_commits())
        barriers += [self._split, self._start_up_end]
        for run in folding.runs(messages, landmarks, barriers, timeline.holes()):
            self._add_run(run)

    def _lead_up_start(self, recording_began: int) -> int:
        """Goes back to the last frames, however long ago they were, but not into the boot log."""
        times = self._messages.times
        last_frames = times[max(bisect_left(times, self._moment) - 20, 0)] if times else math.inf
        start = int(min(self._moment - LEAD_UP_NS, last_frames))
        # A GPU can hang before the daemon has started.
        return max(start, min(recording_began, self._moment - _LEAST_LEAD_UP_NS))

    def _add_run(self, run: list[FrameOfMessages]) -> None:
        first = run[0].indexes.start
        if run[0].letter:
            lines = run[-1].indexes.stop - first
            self._add(Sort.ROUTINE, self._messages.times[first], _FOLD_BYTES, lines, run, first)
            return
        sort = Sort.RARE if run[0].has_rare else Sort.ROUTINE
        for index in run[0].indexes:
            entry = self._messages.entry(index)
            self._add(sort, entry.time, _size(entry), 1, entry, index)

    def _add(
        self,
        sort: Sort,
        time: int,
        size: int,
        lines: int,
        content: Entry | list[FrameOfMessages],
        index: int | None = None,
    ) -> None:
        from_end = LEAD_UP_NS + _PRESENT_FACTOR * abs(self._end - time)
        nearness = -min(abs(time - self._moment), from_end)
        for moment in self._later_moments:
            nearness = max(nearness, -abs(time - moment))
        if index is not None and time < self._start_up_end:
            # Of a start-up, the first lines say most.
            sort, nearness = Sort.START_UP, -time
        items = self._items[sort]
        self._number += 1
        if nearness > self._farthest[sort]:
            item = _Item(
                nearness, self._number, time, size, self._counts[sort], lines, content, index
            )
            heapq.heappush(items, item)
            self._sizes[sort] += size
        self._counts[sort] += lines
        self._lasts[sort] = time
        while self._sizes[sort] > self._limit:
            dropped = heapq.heappop(items)
            self._sizes[sort] -= dropped.size
            self._farthest[sort] = dropped.nearness - 1

    @property
    def sizes(self) -> Mapping[Sort, int]:
        return self._sizes

    def shown(self, rooms: Mapping[Sort, int], folder: Folder) -> Shown:
        kept: list[_Item] = []
        gaps: list[Entry] = []
        left_out: Counter[Sort] = Counter()
        for sort, items in self._items.items():
            nearest = sorted(_nearest(items, rooms.get(sort, 0)), key=attrgetter("number"))
            kept += nearest
            for time, count in self._holes(sort, nearest):
                text = f"left out before this point: {counted(count, sort.noun)}, which --all shows"
                gaps.append(Entry(time, "gap", text))
                left_out[sort] += count
        kept.sort(key=attrgetter("number"))
        sections = []
        for is_lead_up in (True, False):
            folder.begin_section()
            own = [item for item in kept if (item.time >= self._split) == is_lead_up]
            own_gaps = (gap for gap in gaps if (gap.time >= self._split) == is_lead_up)
            sections.append(
                sorted([*own_gaps, *self._entries(own, folder)], key=attrgetter("time"))
            )
        return Shown(sections[0], sections[1], left_out)

    def _holes(self, sort: Sort, kept: list[_Item]) -> Iterator[tuple[int, int]]:
        """Yields the time at which each stretch that is left out ends, and its number of lines."""
        expected = 0
        for item in kept:
            if item.before > expected:
                yield item.time, item.before - expected
            expected = item.before + item.lines
        if self._counts[sort] > expected:
            yield self._lasts[sort], self._counts[sort] - expected

    def _entries(self, items: list[_Item], folder: Folder) -> Iterator[Entry]:
        expected = 0
        for item in items:
            if item.place is not None:
                yield from [Entry(item.time, "gap", UNSEEN_GAP)] if item.place != expected else ()
                expected = item.place + item.lines
            if isinstance(item.content, Entry):
                yield item.content
            else:
                yield from folder.entries(self._messages, item.content)


def _nearest(items: list[_Item], room: int) -> Iterator[_Item]:
    for item in sorted(items, key=attrgetter("nearness", "number"), reverse=True):
        if (room := room - item.size) < 0:
            return
        yield item


def _size(entry: Entry) -> int:
    return len(entry.text) + len(entry.detail or "") + _HEAD_BYTES * (entry.text.count("\n") + 1)


def _sort_of(entry: Entry) -> Sort:
    match entry.source:
        case "ring":
            return Sort.ROUTINE
        case "journal":
            return Sort.JOURNAL
        case "kernel" if entry.detail in _WARNINGS:
            return Sort.WARNING
        case "kernel" | "user" if entry.detail != "debug" and entry.time < _BOOT_NS:
            return Sort.BOOT
        case "kernel" if entry.detail != "debug" and log_lines.is_of_gpu(entry.text):
            return Sort.WARNING
        case "kernel" | "user":
            return Sort.LOG
    return Sort.EVENT


def shares(claims: Mapping[_Key, tuple[int, float]], room: int) -> dict[_Key, int]:
    """Divides the room among claims of a size and a weight. What one leaves goes to the others."""
    weighed = {key: claim for key, claim in claims.items() if claim[1]}
    weights, given = sum(weight for _, weight in weighed.values()), dict.fromkeys(claims, 0)
    for key, (size, weight) in sorted(weighed.items(), key=lambda item: item[1][0] / item[1][1]):
        given[key] = min(size, math.ceil(max(room, 0) * weight / weights))
        room, weights = room - given[key], weights - weight
    return given
