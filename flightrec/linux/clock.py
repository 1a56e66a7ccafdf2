"""Puts the kernel log on CLOCK_MONOTONIC, the clock of everything else.

printk stamps lines with the scheduler's clock, which starts elsewhere, is not steered by
NTP, and which no system call reads. But it is also perf's default clock. So perf events on
each clock are made to record the same instant: this thread renaming itself.
"""

import mmap
import os
import struct
import time
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from pathlib import Path

from .syscalls import clock_state, perf_event_open

# Each sample is [stamp, what to add to it]. Between samples the offset drifts evenly.
# Where it steps, because one clock ran on during sleep, place_sleep() puts a sample either side.
Samples = list[list[int]]

_SOFTWARE, _DUMMY, _SAMPLE_TIME = 1, 9, 1 << 2
_EXCLUDE_KERNEL, _RECORD_RENAMES, _STAMP_ALL_RECORDS = 1 << 5, 1 << 9, 1 << 18
_DATA_HEAD_AT = 1024
_ATTEMPTS = 3
_TIME_ERROR = 5
_MOST_SAMPLES = 512
# NTP changes a clock's rate by a twelfth at most.
_SHORTEST_SLEEP, _FASTEST_DRIFT = 10**8, 1 / 12


def to_monotonic(stamp: int, samples: Sequence[Sequence[int]]) -> int:
    if not samples:
        return stamp
    index = bisect_left(samples, stamp, key=itemgetter(0))
    if not 0 < index < len(samples):
        return stamp + samples[min(index, len(samples) - 1)][1]
    (start, offset), (end, later_offset) = samples[index - 1], samples[index]
    return stamp + offset + (later_offset - offset) * (stamp - start) // (end - start)


def place_sleep(samples: Samples, stamps: Sequence[int]) -> None:
    """Adds a sample on either side of each sleep, given the stamps of new lines.

    The kernel logs on its way into sleep and out of it, while no process can measure, and the sleep
    itself is the longest pause among those lines.
    """
    first = max(bisect_left(samples, min(stamps, default=0), key=itemgetter(0)), 1)
    for index in reversed(range(first, len(samples) if stamps else 0)):
        (start, offset), (end, later_offset) = samples[index - 1], samples[index]
        slept = offset - later_offset
        if slept > max(_SHORTEST_SLEEP, (end - start) * _FASTEST_DRIFT):
            inside = sorted(stamp for stamp in stamps if start < stamp < end)
            pauses = list(pairwise([start, *inside, end]))
            # The last may be full of lines that are still unread, so it is the last resort.
            long_enough = [(a, b) for a, b in pauses[:-1] if b - a >= slept]
            before, after = max(long_enough or pauses, key=lambda p: p[1] - p[0])
            sides = [before, offset], [after, later_offset]
            samples[index:index] = (side for side in sides if start < side[0] < end)


def _thin(samples: Samples) -> None:
    """Drops the samples that their neighbours predict best, which keeps those around a step."""

    def surprise(index: int) -> int:
        stamp, offset = samples[index]
        return abs(to_monotonic(stamp, samples[index - 1 : index + 2 : 2]) - stamp - offset)

    candidates = sorted(range(1, len(samples) - 1, 2), key=surprise)
    for index in sorted(candidates[: len(candidates) // 2], reverse=True):
        del samples[index]


class _RenameEvent:
    def __init__(self, clock: int | None) -> None:
        flags = _EXCLUDE_KERNEL | _RECORD_RENAMES | _STAMP_ALL_RECORDS
        fd = perf_event_open(
            _SOFTWARE,
            config=_DUMMY,
            pid=0,
            cpu=-1,
            sample_type=_SAMPLE_TIME,
            flags=flags,
            clock=clock,
        )
        try:
            # A header page and a data page. Read-only, the buffer overwrites itself.
            self._buffer = mmap.mmap(fd, 2 * mmap.PAGESIZE, prot=mmap.PROT_READ)
        finally:
            os.close(fd)

    def latest(self) -> int:
        """Gives the time with which the last record ends."""
        (head,) = struct.unpack_from("=Q", self._buffer, _DATA_HEAD_AT)
        at = mmap.PAGESIZE + (head - 8) % mmap.PAGESIZE
        return int(struct.unpack_from("=Q", self._buffer, at)[0])


class LogClock:
    """Measures the offset over time. Use it from the thread that made it."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        try:
            clocks = (time.CLOCK_MONOTONIC, None, time.CLOCK_MONOTONIC)
            self._events = [_RenameEvent(clock) for clock in clocks]
            self.is_exact = True
        except OSError:
            self.is_exact = False
        self.measure()

    def measure(self, fresh_stamp: int | None = None) -> None:
        """Takes a sample when lines arrive. Without perf, the newest one's arrival must do."""
        if self.is_exact:
            _, stamp, now = min(self._read_clocks() for _ in range(_ATTEMPTS))
        elif fresh_stamp is not None:
            stamp, now = fresh_stamp, time.monotonic_ns()
        else:
            return
        samples = self.samples
        if samples and stamp <= samples[-1][0]:
            return
        samples.append([stamp, now - stamp])
        if len(samples) > _MOST_SAMPLES:
            _thin(samples)

    def _read_clocks(self) -> tuple[int, int, int]:
        """Gives the uncertainty, which an interrupt widens, and one instant on both clocks."""
        Path("/proc/thread-self/comm").write_bytes(b"flightrec")
        one_side, stamp, other_side = (event.latest() for event in self._events)
        return abs(one_side - other_side), stamp, (one_side + other_side) // 2


def stamp_now(samples: Sequence[Sequence[int]]) -> int | None:
    """Gives a stamp that no line has yet, with a second to spare for drift."""
    return time.monotonic_ns() - samples[-1][1] + 10**9 if samples else None


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def is_synchronised() -> bool:
    """Says whether a time service vouches for the wall clock. Setting the clock ends that."""
    return 0 <= clock_state() < _TIME_ERROR


def slept() -> int:
    """Returns the nanoseconds for which this boot has been suspended or hibernated."""
    return max(time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns(), 0)
