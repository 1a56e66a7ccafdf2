"""Picks the few lines of a chunk that are worth parsing, and rejoins those that were wrapped."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .chunks import LONGEST_LINE
from .headers import DEVICE_PREFIX, MARGIN, without_margin

_STAMPED = re.compile(
    MARGIN + r"(?:<\d+>|\[[ +<]*\d+[.,]\d|\d+,\d+,\d+,|\d{10}\.|\w+ *:\w+ *: "
    r"|.{0,40}?(?<![^ T])\d\d:\d\d(?::\d\d[-+., Z\]]|\]))"
)
_STANDS_ALONE = re.compile(rf"$|``|~~|--|==|kernel: |flightrec report: |{DEVICE_PREFIX.pattern}")
# Mail programs wrap at about 72 to 80 columns, and quoting adds a few.
_NARROWEST, _WIDEST = 64, 100
_MOST_WRAPS = 3


class Passage(NamedTuple):
    # Counted from 0, within the chunk.
    line_index: int
    line: str
    # What may be the rest of that line.
    rest: str


def passages(chunk: str, keywords: Iterable[bytes] | None) -> Iterator[Passage]:
    """Yields the lines that have one of the lower-case keywords, or all lines for None."""
    lines = chunk.split("\n")
    done = 0
    for wanted in range(len(lines) - 1) if keywords is None else _lines_with(keywords, chunk):
        if wanted < done:
            continue
        first = _start_of(lines, wanted, max(done, wanted - _MOST_WRAPS))
        done = first + 1
        # The last of `lines` is empty, and so continues nothing.
        if _continues(lines[first], lines[done]) and _STAMPED.match(lines[first]):
            while done - first <= _MOST_WRAPS and _continues(lines[done - 1], lines[done]):
                done += 1
        rest = " ".join(without_margin(line[:LONGEST_LINE]) for line in lines[first + 1 : done])
        yield Passage(first, lines[first][:LONGEST_LINE], rest)


def _lines_with(keywords: Iterable[bytes], chunk: str) -> Iterator[int]:
    # bytes.find() is several times faster than one regular expression for all the keywords.
    text = chunk.encode().lower()
    ends = set()
    for keyword in keywords:
        at = text.find(keyword)
        while at >= 0:
            end = text.index(b"\n", at)
            line = text[text.rfind(b"\n", 0, at) + 1 : end]
            # With drm.debug raised, most lines name a caller and no error, and are never a signal.
            if b"[drm:" not in line or b"error" in line:
                ends.add(end)
            at = text.find(keyword, end)
    index = counted_to = 0
    for end in sorted(ends):
        index += text.count(b"\n", counted_to, end)
        counted_to = end
        yield index


def _start_of(lines: list[str], wanted: int, earliest: int) -> int:
    first = wanted
    while first > earliest and _continues(lines[first - 1], lines[first]):
        first -= 1
    return first if first < wanted and _STAMPED.match(lines[first]) else wanted


def _continues(line: str, next_line: str) -> bool:
    if not 0 < len(line) <= _WIDEST or _STAMPED.match(next_line):
        return False
    text = without_margin(next_line[:LONGEST_LINE])
    next_word = text.partition(" ")[0]
    return len(line) + 1 + len(next_word) > _NARROWEST and not _STANDS_ALONE.match(text)
