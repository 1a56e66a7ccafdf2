"""Chooses what a report of limited size shows of one boot's timeline.

Each sort of line gets a share of the room, and within that keeps the lines that are nearest to the
incident. So a flood of one sort costs no other anything. Only those nearest lines are formatted.
"""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, compress, islice, pairwise, takewhile
from operator import attrgetter, not_
from typing import NamedTuple

from ..model import Entry
from ..redact import may_have_payload
from ..units import SECOND, counted
from . import folding, services
from .assemble import Boot
from .folding import Folder, Run
from .frames import MESSAGES_KEPT, Frames
from .messages import Standing
from .sorts import Sort, sort_of
from .timeline import PlainMessages

# The timeline begins this long before the incident, which is longer than any driver's timeout.
LEAD_UP_NS = 30 * SECOND
_LEAST_LEAD_UP_NS = 2 * SECOND
_FRAMES_BEFORE_THE_INCIDENT, _LAST_LINES_BEFORE_THE_INCIDENT = 8, 60
# A second before the present counts as this many from the incident.
_PRESENT_FACTOR = 100
_HEAD_BYTES, _FOLD_BYTES = 34, 160
# Tells redaction that messages are missing here, and is not shown.
UNSEEN_GAP = ""


class _Item(NamedTuple):
    # Its place among the items of its sort.
    number: int
    # Decides between items of the same time.
    rank: int
    time: int
    size: int
    content: Entry | Run
    # The messages with call sites for which it stands.
    span: range = range(0)


class _Lines(NamedTuple):
    """Describes all the items of a sort, in the order of time, without making any."""

    total: int
    time: Callable[[int], int]
    item: Callable[[int], _Item]
    # How many lines the items before this one stand for.
    lines_before: Callable[[int], int] = int

    def place_of(self, time: int) -> int:
        return bisect_right(range(self.total), time, key=self.time)


class Shown(NamedTuple):
    lead_up: list[Entry]
    earlier: list[Entry]
    left_out: Counter[Sort]


class Excerpt:
    """Owns the lines of one boot's timeline that may be shown, by their sort."""

    def __init__(self, boot: Boot, limit: int, is_hidden: Callable[[Entry], bool]) -> None:
        """Holds at most `limit` bytes of each sort. What `is_hidden` picks will take no room."""
        timeline = boot.timeline
        self._moment, self._end, self._limit = boot.moment, timeline.end, limit
        # A run of failures can be long, so the signal that names it and its last one count too.
        manifest = boot.manifest
        later = {manifest.lead_signal_time or 0, manifest.latest_signal_time} if manifest else set()
        self._later_moments = [it for it in later if it - boot.moment > SECOND]
        self._messages = timeline.messages()
        self._frames = Frames(self._messages, timeline.holes())
        self._split = self._lead_up_start(timeline.began)
        start_up_end = min(timeline.start_up_end, self._split)

        entries = services.thinned(list(timeline.entries(with_ring=False)))
        sizes = [0 if is_hidden(entry) else _size(entry) for entry in entries]
        self._lines = _by_sort(entries, sizes)
        self._lines[Sort.RING] = _plain(timeline.plain_messages(), len(entries))
        self._first_rank = len(entries) + self._lines[Sort.RING].total

        failures = [failure["time"] for failure in timeline.failed_commits()]
        self._frames.keep_beside(self._moment, _FRAMES_BEFORE_THE_INCIDENT)
        for landmark in (*self._later_moments, self._end, *failures):
            self._frames.keep_beside(landmark)
        barriers = [start_up_end, *(entry.time for entry in compress(entries, sizes))]
        runs = folding.runs(self._frames, barriers, self._split)
        self._runs = {run.span.start: run for run in runs}
        self._lines |= self._sorted_messages(start_up_end)

        # The items that could be shown of each sort, the nearest first.
        self._picks = {Sort.LAST_FRAMES: self._pick(Sort.ROUTINE, self._last_frames(failures))}
        last_frames = {item.number for item in self._picks[Sort.LAST_FRAMES]}
        for sort, lines in self._lines.items():
            # Of a start-up, the first lines say most.
            order = range(lines.total) if sort is Sort.START_UP else self._nearest_first(lines)
            taken = last_frames if sort is Sort.ROUTINE else ()
            self._picks[sort] = self._pick(sort, (it for it in order if it not in taken))

    @property
    def sizes(self) -> Mapping[Sort, int]:
        return {sort: sum(item.size for item in items) for sort, items in self._picks.items()}

    def shown(self, rooms: Mapping[Sort, int], folder: Folder) -> Shown:
        fitting = {sort: list(_within(it, rooms.get(sort, 0))) for sort, it in self._picks.items()}
        fitting[Sort.ROUTINE] += fitting.pop(Sort.LAST_FRAMES)
        gaps: list[Entry] = []
        left_out: Counter[Sort] = Counter()
        for sort in filter(fitting.__contains__, Sort):
            for began, ended, count in _holes(self._lines[sort], fitting[sort]):
                what = f"{counted(count, sort.noun)}, which --all shows"
                text = f"left out from {began / SECOND:.3f} to this point: {what}"
                gaps.append(Entry(ended, "gap", text))
                left_out[sort] += count
        kept = sorted(
            (item for items in fitting.values() for item in items), key=attrgetter("rank")
        )
        sections = []
        for is_lead_up in (True, False):
            folder.begin_section()
            own = [item for item in kept if (item.time >= self._split) == is_lead_up]
            own_gaps = (gap for gap in gaps if (gap.time >= self._split) == is_lead_up)
            sections.append(
                sorted([*own_gaps, *self._entries(own, folder)], key=attrgetter("time"))
            )
        return Shown(sections[0], sections[1], left_out)

    def _lead_up_start(self, recording_began: int) -> int:
        """Goes back to the last frames, however long ago they were, but not into the boot log."""
        times, start = self._messages.times, self._moment - LEAD_UP_NS
        if times:
            index = max(bisect_left(times, self._moment) - MESSAGES_KEPT, 0)
            # A frame is not parted, unless it has a long pause.
            frame = times[self._frames.around(index).start]
            start = min(start, frame if times[index] - frame < SECOND else times[index])
        # A GPU can hang before the daemon has started.
        return max(start, min(recording_began, self._moment - _LEAST_LEAD_UP_NS))

    def _sorted_messages(self, start_up_end: int) -> dict[Sort, _Lines]:
        messages = self._messages
        rare = array("Q", messages.with_standing(Standing.RARE))
        after_start_up = bisect_left(rare, start_up_end, key=messages.times.__getitem__)
        # The first message of a run stands for all of it.
        routine, start = array("Q"), 0
        for span in (*(run.span for run in self._runs.values()), range(len(messages.times), 0)):
            are_routine = map(not_, messages.standings[start : span.start])
            routine.extend(compress(range(start, span.start), are_routine))
            routine.extend(span[:1])
            start = span.stop
        firsts = list(self._runs)
        folded = [0, *accumulate(len(run.span) - 1 for run in self._runs.values())]

        def lines_before(number: int) -> int:
            return number + folded[bisect_right(firsts, routine[number - 1]) if number else 0]

        return {
            Sort.START_UP: self._of_messages(rare[:after_start_up]),
            Sort.RARE: self._of_messages(rare[after_start_up:]),
            Sort.ROUTINE: self._of_messages(routine)._replace(lines_before=lines_before),
        }

    def _of_messages(self, indexes: Sequence[int]) -> _Lines:
        times = self._messages.times

        def item(number: int) -> _Item:
            index = indexes[number]
            rank = self._first_rank + index
            if run := self._runs.get(index):
                size = _FOLD_BYTES + len(run.order or "")
                return _Item(number, rank, times[index], size, run, run.span)
            entry = self._messages.entry(index)
            return _Item(number, rank, entry.time, _size(entry), entry, range(index, index + 1))

        return _Lines(len(indexes), lambda number: times[indexes[number]], item)

    def _last_frames(self, failures: list[int]) -> Iterator[int]:
        """Yields the routine lines beside the incident, the end and the nearest failed commit."""
        lines = self._lines[Sort.ROUTINE]
        failure = sorted(failures, key=lambda time: abs(time - self._moment))[:1]
        for number, time in enumerate((self._moment, *self._later_moments, self._end, *failure)):
            place = lines.place_of(time)
            before = MESSAGES_KEPT if number else _LAST_LINES_BEFORE_THE_INCIDENT
            for side in (
                range(place - 1, -1, -1)[:before],
                range(place, lines.total)[:MESSAGES_KEPT],
            ):
                yield from takewhile(lambda it: isinstance(lines.item(it).content, Entry), side)

    def _nearest_first(self, lines: _Lines) -> Iterator[int]:
        """Walks away from each moment of interest, in both directions."""

        def walk(numbers: range, moment: int, least: int, factor: int) -> Iterator[tuple[int, int]]:
            return ((least + factor * abs(lines.time(it) - moment), it) for it in numbers)

        origins = [(moment, 0, 1) for moment in (self._moment, *self._later_moments)]
        walks = []
        for moment, least, factor in (*origins, (self._end, LEAD_UP_NS, _PRESENT_FACTOR)):
            place = lines.place_of(moment)
            sides = range(place - 1, -1, -1), range(place, lines.total)
            walks += [walk(side, moment, least, factor) for side in sides]
        return (number for _, number in heapq.merge(*walks))

    def _pick(self, sort: Sort, numbers: Iterable[int]) -> list[_Item]:
        """Makes these items, each once, until they fill the limit."""
        picks: dict[int, _Item] = {}
        room, patterns = self._limit, set()
        for number in numbers:
            if number in picks:
                continue
            item = self._lines[sort].item(number)
            if isinstance(item.content, Run):
                # A section shows one frame of each pattern that its folds name.
                for letter, frame in folding.examples(self._frames, item.content).items():
                    if (pattern := (letter, item.time >= self._split)) not in patterns:
                        patterns.add(pattern)
                        example = sum(map(_size, map(self._messages.entry, frame)))
                        item = item._replace(size=item.size + _FOLD_BYTES + example)
            if (room := room - item.size) < 0:
                break
            picks[number] = item
        return list(picks.values())

    def _entries(self, items: list[_Item], folder: Folder) -> Iterator[Entry]:
        """Marks the gaps that redaction must know of.

        It follows bytes from line to line, and loses their meaning at a gap. So it is not told of
        missing routine messages from sites that have shown no bytes.
        """
        sites, standings = self._messages.sites, self._messages.standings
        with_bytes = {
            sites[item.span.start]
            for item in items
            if item.span and isinstance(item.content, Entry) and may_have_payload(item.content.text)
        }
        expected, is_after_fold = 0, False
        for item in items:
            if item.span:
                missing = expected, item.span.start
                if expected != item.span.start and (
                    is_after_fold
                    or standings.find(Standing.RARE, *missing) >= 0
                    or any(sites.find(site, *missing) >= 0 for site in with_bytes)
                ):
                    yield Entry(item.time, "gap", UNSEEN_GAP)
                expected, is_after_fold = item.span.stop, isinstance(item.content, Run)
            if isinstance(item.content, Entry):
                yield item.content
            else:
                yield from folder.entries(self._frames, item.content)


def _by_sort(entries: list[Entry], sizes: list[int]) -> dict[Sort, _Lines]:
    ranks: dict[Sort, list[int]] = defaultdict(list)
    for rank, entry in enumerate(entries):
        ranks[sort_of(entry)].append(rank)

    def lines(own: list[int]) -> _Lines:
        def item(number: int) -> _Item:
            rank = own[number]
            return _Item(number, rank, entries[rank].time, sizes[rank], entries[rank])

        return _Lines(len(own), lambda number: entries[own[number]].time, item)

    return {sort: lines(own) for sort, own in ranks.items()}


def _plain(messages: PlainMessages, first_rank: int) -> _Lines:
    def item(number: int) -> _Item:
        entry = messages[number]
        return _Item(number, first_rank + number, entry.time, _size(entry), entry)

    return _Lines(len(messages), lambda number: messages[number].time, item)


def _within(items: list[_Item], room: int) -> Iterator[_Item]:
    return islice(items, bisect_right(list(accumulate(item.size for item in items)), room))


def _holes(lines: _Lines, kept: list[_Item]) -> Iterator[tuple[int, int, int]]:
    """Yields when each stretch that is left out begins and ends, and its number of lines."""
    for before, after in pairwise([-1, *sorted(item.number for item in kept), lines.total]):
        if after > before + 1:
            count = lines.lines_before(after) - lines.lines_before(before + 1)
            yield lines.time(before + 1), lines.time(min(after, lines.total - 1)), count


def _size(entry: Entry) -> int:
    return len(entry.text) + len(entry.detail or "") + _HEAD_BYTES * (entry.text.count("\n") + 1)
