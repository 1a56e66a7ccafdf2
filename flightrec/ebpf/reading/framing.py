"""Finds the whole records among a ring's bytes, and reads their headers, in every format."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from ..layout import (
    CHECK_BITS,
    GOLDEN_RATIO,
    LENGTH_SHIFT,
    MAX_RECORD_BYTES,
    RECORD_HEADER_BYTES,
    SITE_SHIFT,
    TIME_SHIFT,
)

_WORDS, _FIRST_HEADER = struct.Struct("<QQ").unpack_from, struct.Struct("<4xHHQI").unpack_from
_TIME_MASK, _PID_MASK = (1 << LENGTH_SHIFT) - 1, (1 << SITE_SHIFT - CHECK_BITS) - 1

# A record's site, its length without padding, its time and its pid.
Header = tuple[int, int, int, int]


@dataclass(frozen=True)
class Framing:
    header: Callable[[memoryview, int], Header]
    header_bytes: int
    alignment: int
    # The checksum is the lowest bits of the first word, and the length the highest of some word.
    check_bits: int
    length_word: int
    length_shift: int

    def whole_records(
        self, data: memoryview, base: int, start: int, end: int, secret: int
    ) -> Iterator[tuple[int, int]]:
        """Yields the position and size of each valid record that starts in [start, end).

        `data` begins at position `base`. After a bad record, every place is tried as a start.
        """
        views = [data[n : n + (len(data) - n & ~7)].cast("Q") for n in (0, 4)]
        smallest, step = self.header_bytes, self.alignment
        length_word, length_shift = self.length_word, self.length_shift
        mask, shift = (1 << self.check_bits) - 1, 64 - self.check_bits
        at, stop = start - base, min(end - base, len(data) - smallest + 1)
        while at < stop:
            words, first = views[at >> 2 & 1], at >> 3
            length = words[first + length_word] >> length_shift
            count, size = length + 7 >> 3, length + step - 1 & -step
            if smallest <= length <= MAX_RECORD_BYTES and first + count <= len(words):
                check = words[first] & mask
                # The writer summed with the checksum's own field at zero.
                total = sum(accumulate(words[first : first + count])) - check * count
                if size & 4:
                    total -= words[first + count - 1] >> 32 << 32
                if (total + base + at + secret) * GOLDEN_RATIO >> shift & mask == check:
                    yield base + at, size
                    at += size
                    continue
            at += step


def _header(data: memoryview, offset: int) -> Header:
    first, second = _WORDS(data, offset)
    time, pid = (second & _TIME_MASK) << TIME_SHIFT, first >> CHECK_BITS & _PID_MASK
    return first >> SITE_SHIFT, second >> LENGTH_SHIFT, time, pid


CURRENT = Framing(_header, RECORD_HEADER_BYTES, 4, CHECK_BITS, 1, LENGTH_SHIFT)
BY_FORMAT = {"ebpf-1": Framing(_FIRST_HEADER, 20, 8, 32, 0, 48), "ebpf-2": CURRENT}
