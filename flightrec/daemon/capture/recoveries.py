"""Tracks which GPUs may be in a reset or dead, when reading from them can do harm."""

import time

from ...detect.grouping import Group
from ...drivers import usual_name
from ...model.incident import Kind
from ...model.outcomes import State
from ...model.signals import Signal
from ...model.system import Gpu
from ...units import SECOND
from ..changes import Changes

# amdgpu in 6.12 logs nothing when a ring reset works, and begins a full reset when it does not.
SILENT_RESET_NS = 10 * SECOND


class Recoveries:
    """Counts a GPU that has hung as unsafe until the kernel says that it has recovered."""

    def __init__(self) -> None:
        # By the key of their capture: the open ones, and hangs that ended unrecovered.
        self._groups: dict[str, Group] = {}
        self._ended: set[str] = set()
        self.news = Changes()

    def note(self, key: str, group: Group) -> None:
        """Takes the news of a group, when it is new and whenever it has had a signal."""
        self._groups[key] = group
        if group.verdict.kind == Kind.HANG and group.has_recovered:
            self._forget(group, *State)
        self.news.notify()

    def end(self, key: str) -> None:
        """Notes that the group takes no more signals, other than a late outcome."""
        if not (group := self._groups.pop(key, None)) or group.verdict.kind != Kind.HANG:
            return
        if not group.has_recovered:
            # One hang that says as much stands for all those before it.
            self._forget(group, State.UNKNOWN, group.verdict.outcome_state)
            self._groups[key] = group
            self._ended.add(key)

    def _forget(self, later: Group, *states: State) -> None:
        for key, group in list(self._groups.items()):
            verdict = group.verdict
            is_outdated = group.latest < later.latest or (group is later and key in self._ended)
            is_same = verdict.kind == Kind.HANG and later.is_about(verdict.driver, verdict.device)
            if is_outdated and is_same and verdict.outcome_state in states:
                del self._groups[key]
                self._ended.discard(key)

    def awaiting(self, signal: Signal) -> tuple[str, Group] | None:
        """Finds the latest hang, and its key, to which the signal is a late outcome."""
        hangs = self._unrecovered(signal.driver, signal.device, Kind.HANG)
        return max(hangs.items(), key=lambda item: item[1].latest, default=None)

    def is_unsafe(self, gpu: Gpu) -> bool:
        """Says whether to leave the GPU alone, as also during a fault, which a reset may follow."""
        return bool(self._unrecovered(usual_name(gpu.driver), gpu.device, Kind.HANG, Kind.FAULT))

    def state_of(self, gpu: Gpu) -> State:
        """Gives the GPU's worst state, taking a hang that no reset followed for recovered."""
        now = time.monotonic_ns()
        states = {
            group.verdict.outcome_state
            for group in self._unrecovered(usual_name(gpu.driver), gpu.device, Kind.HANG).values()
            if group.outcome or now - group.latest < SILENT_RESET_NS
        }
        worst_first = (State.DEAD, State.RESETTING, State.UNKNOWN)
        return next((state for state in worst_first if state in states), State.RECOVERED)

    def _unrecovered(
        self, driver: str | None, device: str | None, *kinds: Kind
    ) -> dict[str, Group]:
        return {
            key: group
            for key, group in self._groups.items()
            if group.verdict.kind in kinds
            and not group.has_recovered
            and group.is_about(driver, device)
        }
