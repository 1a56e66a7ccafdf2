"""Reads the kernel log, as /dev/kmsg gives it (Documentation/ABI/testing/dev-kmsg)."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import explaining

LEVELS = ("emerg", "alert", "crit", "err", "warn", "notice", "info", "debug")
DEBUG = LEVELS.index("debug")

_LONGEST_RECORD = 8192
_RECORD = re.compile(rb"(\d{1,20}),(\d{1,20}),(\d{1,20}),[^;]*;(.*)")
# The kernel escapes control characters. A record's key=value lines start with a space.
_WHOLE_LINE = re.compile(rb"(?:(?:\d{1,20},){3}[^;\0]*;| )[^\0]*\n")
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")


class LogLine(NamedTuple):
    # Only the kernel itself can log with facility 0.
    facility: int
    level: int
    sequence: int
    # Nanoseconds on printk's clock; see clock.py.
    stamp: int
    text: str = ""


def head_of(record: bytes) -> LogLine:
    """Parses all of a record but its text."""
    priority, sequence, microseconds, _ = record.split(b",", 3)
    return LogLine(*divmod(int(priority), 8), int(sequence), int(microseconds) * 1000)


def is_whole_line(line: bytes) -> bool:
    """Says whether a line of a stored log, with its line feed, is as /dev/kmsg gives them."""
    return bool(_WHOLE_LINE.fullmatch(line))


def outside(records: Iterable[bytes], spans: list[range]) -> Iterator[bytes]:
    """Yields the records whose sequence numbers are in none of the spans."""
    for record in records:
        if (match := _RECORD.match(record)) and not any(int(match[2]) in span for span in spans):
            yield record


def parse(records: Iterable[bytes]) -> Iterator[LogLine]:
    for record in records:
        if match := _RECORD.match(record):
            facility, level = divmod(int(match[1]), 8)
            text = _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), match[4])
            decoded = text.decode(errors="backslashreplace")
            yield LogLine(facility, level, int(match[2]), int(match[3]) * 1000, decoded)


class KernelLog:
    """Reads the log from its oldest line on, keeps its own place, and never blocks."""

    def __init__(self) -> None:
        with explaining(
            "cannot read the kernel log", "Run the daemon as root, outside any container."
        ):
            self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        os.close(self._fd)

    def records(self, until_stamp: int | None = None) -> Iterator[bytes]:
        """Yields what is unread. `until_stamp` puts an end to a log that keeps flooding."""
        while True:
            try:
                record = os.read(self._fd, _LONGEST_RECORD)
            except BrokenPipeError:
                # Lines were overwritten, as the next one's sequence number will show.
                continue
            except BlockingIOError:
                return
            yield record
            if until_stamp and head_of(record).stamp > until_stamp:
                return
