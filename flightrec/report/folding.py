"""Finds the frames that repeat among a ring's messages, by their call sites and order alone.

No message's text is looked at (docs/uapi-policy.md). A frame here is whatever lies between two
calls from the site that most often follows a pause. Frames with the same call sites in the same
order share a pattern, and a run of frames with common patterns can be told in one line.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, pairwise
from string import ascii_uppercase
from typing import NamedTuple

from ..ebpf.layout import BUSY_PER_TICK, BUSY_ROUTINE, LONGEST_BURST
from ..ebpf.reading.recording import EbpfRecording
from ..model import Entry
from ..units import SECOND, counted, format_seconds

# A site's first messages go to the rare ring, until it has logged this many or for this long
# without a pause (bpf/pace.h). It can begin at any moment of a tick, so this allows for one less.
_STEADY_NS, _PAUSE_NS = (BUSY_ROUTINE // BUSY_PER_TICK - 1) * SECOND, 2 * SECOND
# Frames come from several sites and take time. Anything else may be an exchange with a device.
_LEAST_SITES_OF_A_FRAME, _QUICK_NS, _PACED_NS = 3, SECOND, SECOND // 4
_LONGEST_FRAME, _MOST_CUTS = 200, 8
# One long sleep must not decide where frames begin.
_TELLING_PAUSE_NS = SECOND // 50
_LEAST_FRAMES_OF_A_PATTERN = 16
_MOST_MESSAGES_IN_PATTERNS = 400
# Frames stay whole beside a landmark until there are this many of them, and this many messages.
_FRAMES_KEPT, _MESSAGES_KEPT = 3, 20
_FRAMES_BEFORE_THE_INCIDENT = 8
_LONGEST_CYCLE, _LONGEST_ORDER_IN_A_LINE = 8, 60


class _Standing(IntEnum):
    """Says how readily a message may be folded, the most readily first."""

    ROUTINE = 0
    # These two are from the rare ring, and fold only as part of a frame from several sites. One
    # began a quick burst that became routine. The other's site logged steadily, but not for long.
    BURST = 1
    PACED = 2
    RARE = 3


class Messages:
    """Holds the time, the call site and the place of each message of a boot, oldest first."""

    def __init__(self, recordings: Sequence[EbpfRecording], since: int) -> None:
        self.times, self.sites, self.standings = array("Q"), array("I"), bytearray()
        self._offsets, self._starts, self._recordings = array("Q"), array("Q"), recordings
        numbers: dict[tuple[int, int], int] = {}
        for recording in recordings:
            self._starts.append(len(self.times))
            for time, site, is_rare, offset in recording.messages():
                if time >= since:
                    # A call that was stamped before a snapshot can be stored after it.
                    self.times.append(max(time, self.times[-1]) if self.times else time)
                    self.sites.append(numbers.setdefault((recording.secret, site), len(numbers)))
                    self.standings.append(_Standing.RARE if is_rare else _Standing.ROUTINE)
                    self._offsets.append(offset)
        self._judge_streaks()

    def entry(self, index: int) -> Entry:
        recording = self._recordings[bisect_right(self._starts, index) - 1]
        return recording.entry_at(self._offsets[index])

    def _judge_streaks(self) -> None:
        """Lowers the standing of the rare messages that a site logged again and again."""
        times, standings = self.times, self.standings
        streaks: dict[int, list[int]] = defaultdict(list)

        def end(streak: list[int], *, became_routine: bool = False) -> None:
            lasted, standing = times[streak[-1]] - times[streak[0]], _Standing.RARE
            if became_routine or len(streak) >= LONGEST_BURST or lasted >= _STEADY_NS:
                standing = _Standing.BURST if lasted < _QUICK_NS else _Standing.ROUTINE
            elif len(streak) >= _LEAST_FRAMES_OF_A_PATTERN and lasted >= _PACED_NS:
                standing = _Standing.PACED
            for index in streak:
                standings[index] = standing
            streak.clear()

        for index, site in enumerate(self.sites):
            if (streak := streaks[site]) and times[index] - times[streak[-1]] > _PAUSE_NS:
                end(streak)
            if standings[index]:
                streak.append(index)
            elif streak:
                end(streak, became_routine=True)
        for streak in filter(None, streaks.values()):
            end(streak)


class FrameOfMessages(NamedTuple):
    indexes: range
    has_rare: bool
    # The letter of its pattern, if it may be folded.
    letter: str | None = None


def runs(
    messages: Messages, landmarks: Iterable[int], barriers: Iterable[int], holes: Sequence[int]
) -> Iterator[list[FrameOfMessages]]:
    """Yields each frame that stays whole alone, and the others in runs.

    Frames beside `landmarks`, of which the first is the incident, stay whole. No run spans one of
    `barriers`, or a place where messages may be missing, which is at or before one of `holes`.
    All of these are times.
    """
    times = messages.times
    cuts = {0, len(times), *(bisect_left(times, hole) for hole in holes)}
    complete_from = bisect_left(times, max(holes, default=0))
    cuts.update(i for i in range(1, complete_from) if times[i] - times[i - 1] > _PAUSE_NS)
    spans = [
        span for start, end in pairwise(sorted(cuts)) for span in _cut(messages, range(start, end))
    ]
    starts = [times[span.start] for span in spans]
    firsts = {bisect_left(starts, barrier) for barrier in barriers}
    run: list[FrameOfMessages] = []
    for number, frame in enumerate(_lettered(messages, spans, _beside(landmarks, spans, starts))):
        is_apart = number in firsts or frame.indexes.start in cuts
        if run and (is_apart or not frame.letter or not run[-1].letter):
            yield run
            run = []
        run.append(frame)
    if run:
        yield run


def _cut(messages: Messages, span: range, depth: int = 0) -> Iterator[range]:
    """Cuts a span into frames. A part that is too long for one is cut again, at another site."""
    times, sites, standings = messages.times, messages.sites, messages.standings
    rare = _Standing.RARE
    pauses: Counter[int] = Counter()
    if depth < _MOST_CUTS and (not depth or len(span) > _LONGEST_FRAME):
        for i in span[1:]:
            if standings[i] != rare:
                pauses[sites[i]] += min(times[i] - times[i - 1], _TELLING_PAUSE_NS)
    if not pauses:
        yield span
        return
    ((first, _),) = pauses.most_common(1)
    cuts = (i for i in span[1:] if sites[i] == first and standings[i] != rare)
    for start, end in pairwise(chain([span.start], cuts, [span.stop])):
        yield from _cut(messages, range(start, end), depth + 1)


def _beside(landmarks: Iterable[int], spans: list[range], starts: list[int]) -> set[int]:
    """Gives the numbers of the last frames before each landmark, and of the first after it."""
    kept = set()
    for which, landmark in enumerate(landmarks):
        after = bisect_right(starts, landmark)
        before = _FRAMES_KEPT if which else _FRAMES_BEFORE_THE_INCIDENT
        sides = (range(after - 1, -1, -1), before), (range(after, len(spans)), _FRAMES_KEPT)
        for side, least in sides:
            count = 0
            for frames, number in enumerate(side):
                if frames >= least and count >= _MESSAGES_KEPT:
                    break
                kept.add(number)
                count += len(spans[number])
    return kept


def _lettered(messages: Messages, spans: list[range], whole: set[int]) -> Iterator[FrameOfMessages]:
    def standing_of(span: range) -> int:
        return max(messages.standings[span.start : span.stop])

    def pattern_of(span: range) -> bytes | None:
        sites, standing = messages.sites[span.start : span.stop], standing_of(span)
        is_exchange = standing and len(set(sites)) < _LEAST_SITES_OF_A_FRAME
        return None if is_exchange or standing == _Standing.RARE else sites.tobytes()

    patterns = list(map(pattern_of, spans))
    common: set[bytes] = set()
    room = _MOST_MESSAGES_IN_PATTERNS * messages.sites.itemsize
    for pattern, count in Counter(filter(None, patterns)).most_common():
        is_common = count >= _LEAST_FRAMES_OF_A_PATTERN and len(pattern) <= room
        if is_common and len(common) < len(ascii_uppercase):
            common.add(pattern)
            room -= len(pattern)
    letters: dict[bytes, str] = {}
    for number, (span, found) in enumerate(zip(spans, patterns, strict=True)):
        if found and found in common and number not in whole:
            letters[found] = letters.get(found) or ascii_uppercase[len(letters)]
            yield FrameOfMessages(span, False, letters[found])
        else:
            yield FrameOfMessages(span, standing_of(span) >= _Standing.PACED)


class Folder:
    """Words runs for one report. The first frame of each pattern is shown whole."""

    def __init__(self, room_for_orders: int) -> None:
        self.folded = 0
        # The orders of patterns that are too long for their fold's line, and go at the report's
        # end.
        self.orders: list[str] = []
        self._room = room_for_orders
        self._shown: set[str | None] = set()

    def begin_section(self) -> None:
        self._shown.clear()

    def entries(self, messages: Messages, run: list[FrameOfMessages]) -> Iterator[Entry]:
        start = 0
        for number, frame in enumerate(run):
            if frame.letter not in self._shown:
                yield from self._fold(messages, run[start:number])
                self._shown.add(frame.letter)
                length = counted(len(frame.indexes), "message")
                text = f"pattern {frame.letter} is the next {length}"
                yield Entry(messages.entry(frame.indexes.start).time, "fold", text)
                yield from map(messages.entry, frame.indexes)
                start = number + 1
        yield from self._fold(messages, run[start:])

    def _fold(self, messages: Messages, frames: list[FrameOfMessages]) -> Iterator[Entry]:
        span = range(frames[0].indexes.start, frames[-1].indexes.stop) if frames else range(0)
        if len(span) < 3:
            yield from map(messages.entry, span)
            return
        self.folded += len(span)
        times, letters = messages.times, "".join(frame.letter or "" for frame in frames)
        pause, resumed = max((times[i] - times[i - 1], times[i]) for i in span[1:])
        lasted = format_seconds((times[span[-1]] - times[span[0]]) / SECOND)
        *others, last = sorted(set(letters))
        what = f"{', '.join(others)} and {last} repeat" if others else f"{last} repeats"
        text = (
            f"{what} {counted(len(frames), 'time')} in {lasted} ({len(span):,} messages); "
            f"longest pause {format_seconds(pause / SECOND)}, until {resumed / SECOND:.3f}"
        )
        yield Entry(times[span[0]], "fold", f"{text}; {self._order(letters)}" if others else text)

    def _order(self, letters: str) -> str:
        if len(order := " ".join(_cycles(letters))) <= _LONGEST_ORDER_IN_A_LINE:
            return f"order: {order}"
        if len(order) > self._room:
            return "--all shows their order"
        self._room -= len(order)
        self.orders.append(order)
        return f"order {len(self.orders)} at the end"


def _cycles(letters: str) -> Iterator[str]:
    """Shortens AAABCBC to A*3 and (BC)*2."""
    at = 0
    while at < len(letters):
        best, times = letters[at], 1
        for cycle in (letters[at : at + n] for n in range(1, _LONGEST_CYCLE + 1)):
            count = 1
            while letters.startswith(cycle, at + count * len(cycle)):
                count += 1
            if count > 1 and count * len(cycle) > times * len(best):
                best, times = cycle, count
        yield best if times == 1 else f"{best}*{times}" if len(best) == 1 else f"({best})*{times}"
        at += times * len(best)
