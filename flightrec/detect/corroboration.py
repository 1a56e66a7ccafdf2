"""Judges the log lines that mean little alone by the signals around them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Generic, TypeVar

from ..model.incident import Kind
from ..model.signals import Certainty, Signal, Weight
from ..units import SECOND
from .grouping import QUIET_NS

# A driver logs these lines back to back, but a saved log may give only whole seconds.
_TOGETHER_NS = 2 * SECOND
# How long xe, the one driver whose lines need proof, has the kernel keep a dump.
_DUMP_LIFETIME_NS = 3600 * SECOND

_Origin = TypeVar("_Origin")


class Corroborator(Generic[_Origin]):
    """Judges every signal of one boot, in order."""

    def __init__(self, holds_dump: Callable[[str | None], bool] | None = None) -> None:
        """Takes what says whether the kernel holds a device's dump.

        Without it, the log must tell.
        """
        self._holds_dump = holds_dump
        self._hint: tuple[Signal, _Origin] | None = None
        self._proof: Signal | None = None
        self._dump: Signal | None = None
        # By device and failure: when the line last came, and how often since a quiet spell.
        self._runs: dict[tuple[str | None, str], tuple[int, int]] = {}

    def judge(self, signal: Signal, origin: _Origin) -> Iterator[tuple[Signal, _Origin]]:
        """Yields what now counts: the signal, an earlier one that it proves, both or neither."""
        if signal.certainty != Certainty.CERTAIN:
            if _are_near(self._proof, signal, _TOGETHER_NS):
                yield replace(signal, certainty=Certainty.CERTAIN), origin
            elif signal.certainty == Certainty.DOUBTFUL or self._has_dump(signal):
                # While the kernel holds one dump, a real hang leaves no other trace either.
                yield replace(signal, certainty=Certainty.DOUBTFUL), origin
            else:
                self._hint = signal, origin
            return
        if signal.kind == Kind.HANG and signal.weight != Weight.FOLLOW_UP:
            self._proof = signal
            if signal.weight == Weight.DUMP:
                self._dump = signal
            if self._hint and _are_near(self._hint[0], signal, _TOGETHER_NS):
                (hint, its_origin), self._hint = self._hint, None
                yield replace(hint, certainty=Certainty.CERTAIN), its_origin
        yield replace(signal, is_glitch=False) if self._persists(signal) else signal, origin

    def _has_dump(self, signal: Signal) -> bool:
        if self._holds_dump:
            return self._holds_dump(signal.device)
        return _are_near(self._dump, signal, _DUMP_LIFETIME_NS)

    def _persists(self, signal: Signal) -> bool:
        if not signal.tolerated:
            return False
        self._runs = {k: run for k, run in self._runs.items() if signal.time - run[0] < QUIET_NS}
        key = signal.device, signal.failure
        count = self._runs.get(key, (0, 0))[1] + 1
        self._runs[key] = signal.time, count
        return count > signal.tolerated


def _are_near(other: Signal | None, signal: Signal, span: int) -> bool:
    if not other or other.device != signal.device:
        return False
    return abs(signal.time - other.time) <= span
