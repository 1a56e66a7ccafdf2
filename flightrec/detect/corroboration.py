"""Judges the log lines that mean little alone by the signals around them."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from ..model.incident import COMMITS_FAILING, Kind
from ..model.outcomes import State
from ..model.signals import Certainty, Signal, Weight
from ..units import SECOND
from .grouping import QUIET_NS

# A driver logs these lines back to back, but a saved log may give only whole seconds.
_TOGETHER_NS = 2 * SECOND
# A reset and the jobs that it ends are a few hints. A flood must not fill the memory.
_MOST_HINTS = 64
# How long xe, the one driver whose lines need proof, has the kernel keep a dump.
_DUMP_LIFETIME_NS = 3600 * SECOND

# Commits that fail further apart than this have had others succeed between them.
_LONGEST_RETRY_NS = 10 * SECOND

_Origin = TypeVar("_Origin")


@dataclass
class _Run(Generic[_Origin]):
    """Counts how often one line has come since a quiet spell."""

    first: tuple[Signal, _Origin]
    latest: int
    count: int = 0
    has_persisted: bool = False


class Corroborator(Generic[_Origin]):
    """Judges every signal of one boot, in order."""

    def __init__(self, holds_dump: Callable[[str | None], bool] | None = None) -> None:
        """Takes what says whether the kernel holds a device's dump.

        Without it, the log must tell.
        """
        self._holds_dump = holds_dump
        self._hints: deque[tuple[Signal, _Origin]] = deque(maxlen=_MOST_HINTS)
        self._proof: Signal | None = None
        self._dump: Signal | None = None
        # The latest sign of a hang from which no recovery is known.
        self._unrecovered: Signal | None = None
        self._runs: dict[tuple[str | None, str, str | None], _Run[_Origin]] = {}

    def judge(self, signal: Signal, origin: _Origin) -> Iterator[tuple[Signal, _Origin]]:
        """Yields what now counts: the signal, earlier ones that it proves, both or neither."""
        if signal.tolerated:
            for judged in self._once_persistent(signal, origin):
                yield from self.judge(replace(judged[0], tolerated=0), judged[1])
            return
        if signal.certainty != Certainty.CERTAIN:
            if _are_near(self._proof, signal, _TOGETHER_NS):
                yield replace(signal, certainty=Certainty.CERTAIN), origin
            elif signal.certainty == Certainty.DOUBTFUL or self._may_lack_proof(signal):
                yield from self._hints_near(signal, Certainty.DOUBTFUL)
                yield replace(signal, certainty=Certainty.DOUBTFUL), origin
            else:
                self._hints.append((signal, origin))
            return
        if signal.kind == Kind.HANG:
            signal = self._beside_earlier_hang(signal)
        if signal.kind == Kind.HANG and signal.weight != Weight.FOLLOW_UP:
            self._proof = signal
            if signal.weight == Weight.DUMP:
                self._dump = signal
            yield from self._hints_near(signal, Certainty.CERTAIN)
        yield signal, origin

    def _hints_near(self, signal: Signal, certainty: Certainty) -> list[tuple[Signal, _Origin]]:
        """Takes out the waiting hints that belong with a signal, and gives them its certainty."""
        near = [it for it in self._hints if _are_near(it[0], signal, _TOGETHER_NS)]
        for hint in near:
            self._hints.remove(hint)
        return [(replace(hint, certainty=certainty), origin) for hint, origin in near]

    def _beside_earlier_hang(self, signal: Signal) -> Signal:
        """Takes a task that has been blocked since an earlier hang for a part of that."""
        earlier = self._unrecovered
        if signal.outcome and signal.outcome.state == State.RECOVERED:
            self._unrecovered = None
        elif signal.weight in (Weight.CAUSE, Weight.REACTION):
            self._unrecovered = signal
        # The kernel looks for hung tasks only once in the time that it allows them.
        if signal.lasted and earlier and signal.time - earlier.time < 2 * signal.lasted + QUIET_NS:
            is_another_gpu = signal.driver and earlier.driver not in (None, signal.driver)
            return signal if is_another_gpu else replace(signal, weight=Weight.FOLLOW_UP)
        return signal

    def _may_lack_proof(self, signal: Signal) -> bool:
        """Says whether a real hang would show no new dump either.

        The kernel makes none while it holds one. And a line without its device is from an excerpt
        that someone has trimmed, perhaps of the dump's line too.
        """
        if not signal.device:
            return True
        if self._holds_dump:
            return self._holds_dump(signal.device)
        return _are_near(self._dump, signal, _DUMP_LIFETIME_NS)

    def _once_persistent(self, signal: Signal, origin: _Origin) -> Iterator[tuple[Signal, _Origin]]:
        self._runs = {k: r for k, r in self._runs.items() if signal.time - r.latest < QUIET_NS}
        key = signal.device, signal.failure, signal.series
        run = self._runs.setdefault(key, _Run((signal, origin), signal.time))
        is_apart = (
            signal.failure == COMMITS_FAILING and signal.time - run.latest > _LONGEST_RETRY_NS
        )
        if is_apart and not run.has_persisted:
            run = self._runs[key] = _Run((signal, origin), signal.time)
        run.latest, run.count = signal.time, run.count + 1
        first = run.first[0]
        if run.count > signal.tolerated and signal.time - first.time >= signal.tolerated_ns:
            if not run.has_persisted and not signal.is_glitch:
                yield run.first
            run.has_persisted = True
            yield replace(signal, is_glitch=False), origin
        elif signal.is_glitch:
            yield signal, origin


def _are_near(other: Signal | None, signal: Signal, span: int) -> bool:
    if not other or other.device != signal.device:
        return False
    return abs(signal.time - other.time) <= span
