"""Gives the daemon one clock: trio's, which is made to show CLOCK_MONOTONIC as signals do."""

import time

import trio

from ..units import SECOND


class MonotonicClock(trio.abc.Clock):
    """Replaces trio's default clock, which adds a random offset."""

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        return time.monotonic()

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - time.monotonic()


def now() -> int:
    """Gives the time in nanoseconds, as a signal has it."""
    return round(trio.current_time() * SECOND)
