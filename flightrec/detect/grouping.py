"""All the signals of one failure make one incident."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ..model import KINDS
from ..units import SECOND
from .drivers import usual_name
from .signals import Signal, Weight

QUIET_NS = 30 * SECOND

# These log one failure under the names of several parts of a chip that a machine has one of.
_ONE_CHIP_DRIVERS = ("msm",)


@dataclass
class Verdict:
    """What the signals so far add up to."""

    kind: str
    signature: str
    signal: str
    driver: str | None
    device: str | None
    process: str | None = None
    pid: int | None = None
    outcome: str | None = None
    seconds_to_outcome: float | None = None
    signal_count: int = 0
    # How often the failure itself occurred.
    count: int = 1
    # As in Signal, or "inferred" from a stuck job.
    process_role: str = "named"


class Group:
    def __init__(self, first: Signal) -> None:
        self.start = self.latest = first.time
        self._lead = first
        self._series: Counter[tuple[str, bool, str]] = Counter()
        self._longest: dict[tuple[str, bool], int] = {}
        self.verdict = Verdict(first.kind, "", first.text, None, first.device)
        self.add(first)

    @property
    def is_glitch(self) -> bool:
        """Nothing but harmless glitches so far, since anything else would lead."""
        return self._lead.is_glitch

    @property
    def lead_time(self) -> int:
        """Of the signal that names the incident."""
        return self._lead.time

    def infer(self, process: str, pid: int) -> None:
        """Takes the owner of a stuck job, unless the kernel has named someone."""
        verdict = self.verdict
        is_named = verdict.process_role == "named" and bool(verdict.process or verdict.pid)
        if not is_named and verdict.kind != "requested":
            verdict.process, verdict.pid, verdict.process_role = process, pid, "inferred"

    def accepts(self, signal: Signal) -> bool:
        # A request stands alone, so that a hang just after it gets a snapshot of its own.
        if signal.time - self.latest >= QUIET_NS or self.verdict.kind == "requested":
            return False
        return self.is_about(signal.driver, signal.device)

    def is_about(self, driver: str | None, device: str | None) -> bool:
        """Old log lines name no device, and a request names nothing."""
        verdict, driver = self.verdict, usual_name(driver)
        if driver == verdict.driver and driver in _ONE_CHIP_DRIVERS:
            return True
        if device and verdict.device:
            return device == verdict.device
        return not driver or not verdict.driver or driver == verdict.driver

    def add(self, signal: Signal) -> None:
        verdict = self.verdict
        verdict.signal_count += 1
        # A compositor that crashes after a hang is its victim, and does not prolong it.
        if signal.kind == "requested" and signal is not self._lead:
            return
        self.start, self.latest = min(self.start, signal.time), max(self.latest, signal.time)
        self._lead = lead = min(self._lead, signal, key=_rank)
        verdict.kind, verdict.signal = lead.kind, lead.text
        verdict.driver = usual_name(lead.driver or verdict.driver or signal.driver)
        # Of a chip's several names, the dump's is the one by which the dump is found again.
        if signal.device and (signal.weight == Weight.DUMP or not verdict.device):
            verdict.device = signal.device
        verdict.signature = "/".join(filter(None, (verdict.driver, lead.kind, lead.failure)))
        self._count(signal)
        self._blame(signal)
        if signal.weight == Weight.CAUSE and signal is not lead and is_recovery(verdict.outcome):
            verdict.outcome = verdict.seconds_to_outcome = None
        # A reset completes every commit, even one that then fails.
        if KINDS.index(signal.kind) > KINDS.index(verdict.kind):
            return
        # "recovered" adds nothing to "recovered by ring reset".
        if signal.outcome and not (verdict.outcome or "").startswith(signal.outcome):
            verdict.outcome = signal.outcome
            verdict.seconds_to_outcome = max(signal.time - self.start, 0) / SECOND

    def _count(self, signal: Signal) -> None:
        if signal.series is not None and signal.weight != Weight.FOLLOW_UP:
            severity = signal.kind, signal.is_glitch
            series = (*severity, signal.series or signal.failure)
            self._series[series] += 1
            self._longest[severity] = max(self._longest.get(severity, 0), self._series[series])
        self.verdict.count = self._longest.get((self._lead.kind, self._lead.is_glitch), 1)

    def _blame(self, signal: Signal) -> None:
        """The first one named stays: whoever times out after a page fault is often its victim."""
        verdict = self.verdict
        is_named = signal.process_role == "named" and bool(signal.process or signal.pid)
        is_display = verdict.kind == "display"
        is_outdated = verdict.process_role == "committer" and not is_display
        is_outdated |= verdict.process_role == "inferred" and signal is self._lead
        if is_outdated or (is_named and verdict.process_role != "named"):
            verdict.process, verdict.pid, verdict.process_role = None, None, "named"
        if verdict.process or verdict.pid or not (signal.process or signal.pid):
            return
        if is_named or is_display:
            verdict.process, verdict.pid = signal.process, signal.pid
            verdict.process_role = signal.process_role


def is_recovery(outcome: str | None) -> bool:
    return outcome is not None and outcome.startswith("recovered")


def _rank(signal: Signal) -> tuple[bool, int, bool, int]:
    is_follow_up = signal.weight == Weight.FOLLOW_UP
    return is_follow_up, KINDS.index(signal.kind), signal.is_glitch, -signal.weight


def group_for(signal: Signal, groups: Iterable[Group]) -> Group | None:
    """The open group that the signal belongs to. One that names no device joins the latest."""
    matching = [group for group in groups if group.accepts(signal)]
    return max(matching, key=lambda group: group.latest, default=None)
