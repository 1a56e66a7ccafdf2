"""All the signals of one failure make one incident."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from ..model import KINDS, Json
from ..model.outcomes import Outcome, State
from ..model.signals import Certainty, Signal, Weight
from ..units import SECOND
from .drivers import usual_name

QUIET_NS = 30 * SECOND

# These log one failure under the names of several parts of a chip that a machine has one of.
_ONE_CHIP_DRIVERS = ("msm",)
# "recovered" adds nothing to "recovered by ring reset", nor does another try to "lost".
_NO_NEWS = {State.RECOVERED: (State.RECOVERED,), State.DEAD: (State.RESETTING, State.UNKNOWN)}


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
    outcome_state: State = State.UNKNOWN
    # From the latest occurrence of the failure.
    seconds_to_outcome: float | None = None
    signal_count: int = 0
    # How often the failure itself occurred.
    count: int = 1
    # As in Signal, or "inferred" from a stuck job.
    process_role: str = "named"
    # Whether a healthy machine could have given all of its signals.
    uncertain: bool = False


class Group:
    def __init__(self, first: Signal) -> None:
        self.start = self.latest = first.time
        self._lead = first
        # The latest occurrence of the failure: when it began, and when its outcome came.
        self._failed_at = self._outcome_at = first.time
        self._series: Counter[str] = Counter()
        self._longest: dict[str, int] = {}
        self.dumps_announced = 0
        self.verdict = Verdict(first.kind, "", first.text, None, first.device, uncertain=True)
        self.add(first)

    def to_json(self) -> Json:
        """Gives all that another daemon of this boot needs to carry on with the group."""
        return vars(self) | {"_lead": asdict(self._lead), "verdict": asdict(self.verdict)}

    @classmethod
    def from_json(cls, saved: Json) -> "Group":
        group = cls(Signal(**saved["_lead"] | {"outcome": None}))
        for name in vars(group).keys() - {"_lead"}:
            setattr(group, name, saved[name])
        group._series, group.verdict = Counter(saved["_series"]), Verdict(**saved["verdict"])
        group.verdict.outcome_state = State(group.verdict.outcome_state)
        return group

    @property
    def outcome(self) -> Outcome | None:
        verdict = self.verdict
        return Outcome(verdict.outcome_state, verdict.outcome) if verdict.outcome else None

    @property
    def has_recovered(self) -> bool:
        return self.verdict.outcome_state == State.RECOVERED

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
        was = _severity(self._lead)
        self._lead = lead = min(self._lead, signal, key=_rank)
        verdict.kind, verdict.signal = lead.kind, lead.text
        verdict.driver = usual_name(lead.driver or verdict.driver or signal.driver)
        # Of a chip's several names, the dump's is the one by which the dump is found again.
        if signal.device and (signal.weight == Weight.DUMP or not verdict.device):
            verdict.device = signal.device
        verdict.signature = "/".join(filter(None, (verdict.driver, lead.kind, lead.failure)))
        self._count(signal)
        self._blame(signal)
        self.dumps_announced += signal.weight == Weight.DUMP
        # A lesser signal has no say: a reset completes every commit, even one that then fails.
        if _rank(signal)[1:3] <= _rank(lead)[1:3]:
            self._follow_outcome(signal, is_worse=_severity(lead) != was)

    def _follow_outcome(self, signal: Signal, *, is_worse: bool) -> None:
        verdict, outcome = self.verdict, signal.outcome
        if signal.weight != Weight.FOLLOW_UP:
            is_doubtful = signal.certainty != Certainty.CERTAIN
            verdict.uncertain = is_doubtful and (verdict.uncertain or is_worse)
        # A dump is announced late, and so says nothing of the present.
        is_trouble = signal.weight == Weight.CAUSE or (
            outcome.state != State.RECOVERED if outcome else signal.weight == Weight.REACTION
        )
        # xe names the job only after it has reset the engine.
        delay = SECOND if signal is self._lead else 0
        is_again = self.has_recovered and is_trouble and signal.time >= self._outcome_at + delay
        if is_worse or is_again:
            self._failed_at = signal.time
            verdict.outcome, verdict.outcome_state = None, State.UNKNOWN
            verdict.seconds_to_outcome = None
        if signal.time < self._failed_at and verdict.count == 1:
            # Its first line was read after its uevent.
            self._failed_at = signal.time
        if outcome and outcome.state not in _NO_NEWS.get(verdict.outcome_state, ()):
            verdict.outcome_state, verdict.outcome = outcome
            # A dump that was found waiting brings the outcome of a hang at some unknown time.
            seconds = max(signal.time - self._failed_at, 0) / SECOND
            verdict.seconds_to_outcome = None if signal.weight == Weight.DUMP else seconds
            self._outcome_at = signal.time

    def _count(self, signal: Signal) -> None:
        if signal.series is not None and signal.weight != Weight.FOLLOW_UP:
            severity = _severity(signal)
            series = f"{severity} {signal.series or signal.failure}"
            self._series[series] += 1
            self._longest[severity] = max(self._longest.get(severity, 0), self._series[series])
        self.verdict.count = self._longest.get(_severity(self._lead), 1)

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


def _severity(signal: Signal) -> str:
    return "glitch" if signal.is_glitch else signal.kind


def _rank(signal: Signal) -> tuple[bool, int, bool, int]:
    is_follow_up = signal.weight == Weight.FOLLOW_UP
    return is_follow_up, KINDS.index(signal.kind), signal.is_glitch, -signal.weight


def group_for(signal: Signal, groups: Iterable[Group]) -> Group | None:
    """The open group that the signal belongs to. One that names no device joins the latest."""
    matching = [group for group in groups if group.accepts(signal)]
    return max(matching, key=lambda group: group.latest, default=None)
