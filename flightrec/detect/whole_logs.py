"""Finds the signals and the failures in the kernel log of one boot, line after line."""

from collections.abc import Iterable

from ..model.signals import Signal
from . import log_lines, traces
from .grouper import Grouper
from .grouping import Group


class LogSignals:
    """Finds the signals that take one line, and those that take a stack trace."""

    def __init__(self) -> None:
        self._traces = traces.Traces()

    def signal_in(self, text: str, time: int) -> Signal | None:
        if signal := log_lines.signal_in(text, time):
            return signal
        line = traces.line_in(text, time)
        return self._traces.signal_in(line) if line else None


def failures_in(lines: Iterable[tuple[int, str]]) -> list[Group]:
    """Takes each line's time and text, and gives all but the glitches, oldest first."""
    grouper, finder = Grouper[None](), LogSignals()
    signals = filter(None, (finder.signal_in(text, time) for time, text in lines))
    opened = [it.group for signal in signals for it in grouper.take(signal, None) if it.is_first]
    return [group for group in opened if group and not group.verdict.is_glitch]
