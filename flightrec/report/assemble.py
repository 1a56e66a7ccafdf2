"""Gathers what a report says, for the renderers to word."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..model import Entry, Row
from ..model.evidence import Evidence
from ..model.faults import Fault
from ..model.incident import Kind, Manifest
from ..model.limits import Limits
from ..model.pressure import OtherCause
from ..model.programs import Program
from ..model.system import System
from ..store.clocks import Reading
from ..store.incidents import Incident
from ..store.snapshots import Snapshot
from . import activity, complaints, faults, limits, pressure, programs, states
from .complaints import Complaint
from .json_keys import Moment, View
from .privacy import Reader
from .sources import Source
from .stored import Stored, load
from .taint import with_later_taint
from .timeline import Part, Timeline

NOTICE = "Debug strings are not a stable interface. Read them; never parse them."


@dataclass(frozen=True)
class Boot:
    """Holds all that a report says of one boot, from its incident, its present, or both."""

    stored: Stored | None
    # The running system, or this boot's shutdown.
    present: Source | None
    # When the incident began, or else a key was pressed, or else the present.
    moment: int
    # A line marks that moment in the timeline, unless it is the present.
    has_landmark: bool
    system: System | None
    timeline: Timeline
    details: list[Row]
    sections: dict[str, str]
    # By the title of each later section, that of the incident's which it is compared with.
    earlier_titles: dict[str, str]
    history: activity.History
    states: states.History
    faults: list[Fault]
    # Of the incident's moment, a key's press and the present, by their "of".
    views: dict[Moment, View]
    # Errors that no rule knows, the nearest to the incident or to the end first.
    complaints: list[Complaint]
    # The kills for lack of memory.
    oom_kills: list[Entry]
    # The lines of other programs that redaction has left out of the users' evidence.
    left_out: Counter[str]
    programs: list[Program]
    limits: list[Limits]

    @property
    def source(self) -> Source:
        """Gives the incident, or else the present."""
        source = self.stored or self.present
        assert source
        return source

    @property
    def manifest(self) -> Manifest | None:
        return self.stored.incident.manifest if self.stored else None

    @property
    def name(self) -> str:
        """Names any boot of a report but the first, which can be older than these two."""
        return "this boot" if self.is_live else "the previous boot"

    @property
    def system_details(self) -> list[Row]:
        """Adds the rows of what JSON has under keys of its own."""
        return [*self.details, *limits.rows(self.limits), *programs.rows(self.programs)]

    @property
    def blamed(self) -> Program | None:
        return programs.blamed(self.programs, self.manifest) if self.manifest else None

    @property
    def is_live(self) -> bool:
        return bool(self.present and self.present.is_live)


@dataclass(frozen=True)
class Report:
    """Holds what a report says, ready for the text, the JSON or the summary to word it."""

    stored: Stored | None
    # The one that the report is about comes first.
    boots: list[Boot]
    # The other recent incidents, the latest first.
    others: list[Incident]
    remarks: list[str]
    # Sentences on how often the incident's failure has come, and on which software.
    recurrence: list[str]
    # Whether a text report is to have every line, and not only what fits.
    is_complete: bool

    @property
    def other_cause(self) -> OtherCause | None:
        """Names what stopped the screen, where the signs point away from graphics."""
        boot = self.boots[0]
        return pressure.other_cause(boot.manifest, boot.source.servers, boot.source.pressure)


def assemble(
    incident: Incident | None,
    presents: Sequence[Source],
    reader: Reader,
    *,
    earliest: int | None,
    is_complete: bool,
    recurrence: Sequence[str] = (),
    others: Sequence[Incident] = (),
    remarks: Sequence[str] = (),
) -> Report:
    stored = load(incident, reader) if incident else None
    for present in presents:
        # Where an earlier boot's record has no owners, its last servers prove none.
        reader.withhold(present, None, [])
    of_incident = {stored.boot_id: stored} if stored else {}
    of_presents = {present.boot_id: present for present in presents}
    boots = [
        _boot(of_incident.get(boot_id), of_presents.get(boot_id), earliest, is_complete)
        for boot_id in dict.fromkeys([*of_incident, *of_presents])
    ]
    remarks = [*reader.remarks(), *remarks]
    return Report(stored, boots, list(others), remarks, list(recurrence), is_complete)


def _boot(
    stored: Stored | None, present: Source | None, earliest: int | None, is_complete: bool
) -> Boot:
    sources = [source for source in (stored, present) if source]
    first, landmark = sources[0], _landmark(sources[0])
    moment = (landmark.time if landmark else first.time) or sources[-1].time
    parts: list[Part] = []
    for source in sources:
        # A ring from a stop can be older than the incident, if the daemon was started again in
        # between. It then adds nothing.
        end = parts[-1].snapshot.info.time if parts else -1
        parts += [it for it in source.parts + source.checkpoints if it.snapshot.info.time > end]
    evidence, earlier = Evidence(), {}
    evidence.extend(first.evidence)
    if stored and present:
        earlier = {_later(title, present): title for title in evidence.sections}
        evidence.extend(_beside_incident(present, evidence))
    events = [landmark, *evidence.entries] if landmark else evidence.entries
    since = _monotonic(earliest, stored.incident if stored else None, present)
    rings = [ring for source in sources for ring in source.earlier_rings]
    timeline = Timeline(_with_rings(parts, rings), since, events, evidence.late_log, is_complete)
    warnings = list(timeline.warnings())
    system = first.system or sources[-1].system
    return Boot(
        stored,
        present,
        moment,
        landmark is not None,
        system and with_later_taint(system, warnings),
        timeline,
        evidence.details,
        evidence.sections,
        earlier,
        activity.History([part.snapshot for part in parts]),
        states.History.of((part.snapshot for part in timeline.parts), since),
        faults.among(part.snapshot for part in parts),
        {view["of"]: view for source in sources for view in _views(source) if view},
        complaints.among(warnings, moment),
        list(pressure.kills_among([*warnings, *events])),
        # The present has most of the incident's lines again.
        first.left_out | sources[-1].left_out,
        first.programs,
        evidence.limits,
    )


def _landmark(source: Source) -> Entry | None:
    """Marks the failure, or where none was noticed, the press of a key or the last sign of life."""
    manifest = source.incident.manifest if isinstance(source, Stored) else None
    is_unnoticed = not manifest or (manifest.kind == Kind.UNCLEAN and not manifest.other_cause)
    if source.press and is_unnoticed:
        return Entry(source.press.time, "incident", f">>> {source.press.key.text} is pressed <<<")
    if not isinstance(source, Stored):
        return None
    is_end = source.incident.manifest.kind == Kind.UNCLEAN
    what = "the last sign of life" if is_end else f"{source.incident.id} begins"
    return Entry(source.time, "incident", f">>> {what} <<<")


def _views(source: Source) -> Iterator[View | None]:
    clients = source.evidence.clients
    if isinstance(source, Stored):
        yield activity.of_incident(source.snapshots, source.incident.manifest, clients)
    else:
        snapshot = source.parts[0].snapshot
        if source.press:
            yield activity.of_present(snapshot, Moment.PRESS, [], source.press.time)
        yield activity.of_present(snapshot, source.moment, clients)
    # Only the checkpoint from the press of a key has all the jobs and frames.
    latest = {
        Moment.LAST_SEEN if index.get("brief") else Moment.PRESS: part.snapshot
        for part in source.checkpoints
        if (index := part.snapshot.info.activity)
    }
    for moment in sorted(latest, key=lambda moment: latest[moment].info.time):
        yield activity.of_present(latest[moment], moment, [])


def _with_rings(parts: list[Part], rings: list[Snapshot]) -> list[Part]:
    """Puts each earlier ring before the first part that is later than it, if there is one."""
    waiting = sorted({ring.info.time: ring for ring in rings}.items())
    merged: list[Part] = []
    for part in parts:
        while waiting and waiting[0][0] < part.snapshot.info.time:
            merged.append(Part(ring := waiting.pop(0)[1], ring.log_records()))
        merged.append(part)
    return merged


def _later(title: str, present: Source) -> str:
    return f"{title}, {'now' if present.is_live else 'as last saved'}"


def _beside_incident(present: Source, then: Evidence) -> Evidence:
    """Keeps only the evidence that has changed since the incident."""
    now = present.evidence
    changed = {
        _later(title, present) if present.is_live or title in then.sections else title: text
        for title, text in now.sections.items()
        if then.sections.get(title) != text
    }
    return Evidence(
        details=[] if then.details else now.details, sections=changed, entries=now.entries
    )


def _monotonic(wall_time: int | None, incident: Incident | None, present: Source | None) -> int:
    """Puts a time of today's wall clock on the monotonic clock of their boot."""
    if wall_time is None:
        return 0
    since = 0
    if present:
        info = present.parts[0].snapshot.info
        since = info.time + wall_time - info.wall_time - present.clock_error
    if incident:
        start, later = incident.manifest.monotonic_time, wall_time - incident.began
        if not present:
            # Counted back from now if that is possible, so that sleep since then hides nothing.
            now = Reading.now()
            is_now = now.boot_id == incident.manifest.boot_id
            since = now.monotonic + wall_time - now.wall if is_now else start + later
        if later > 0:
            since = max(since, start + 1)
    return since
