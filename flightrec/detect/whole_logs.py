"""Finds the signals and the failures in the kernel log of one boot, line after line."""

from collections.abc import Iterable

from ..model.signals import Signal, Weight
from . import log_lines, traces
from .corroboration import Corroborator
from .grouping import Group, group_for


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
    groups: list[Group] = []
    context, signals = Corroborator[None](), LogSignals()
    for signal in filter(None, (signals.signal_in(text, time) for time, text in lines)):
        for judged, _ in context.judge(signal, None):
            if group := group_for(judged, groups):
                group.add(judged)
            elif judged.weight != Weight.FOLLOW_UP:
                groups.append(Group.of(judged))
    return [group for group in groups if not group.verdict.is_glitch]
