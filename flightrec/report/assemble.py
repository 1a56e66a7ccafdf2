"""Gathers what a report says, for the renderers to word."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..model import Entry, Row, codec
from ..model.evidence import Evidence
from ..model.servers import DisplayServer, Press
from ..model.system import System
from ..store.clocks import Reading
from ..store.incidents import Incident, Store
from ..store.snapshots import Snapshot
from . import activity, complaints, salvage
from .complaints import Complaint
from .json_keys import View
from .privacy import Reader
from .stored import LogFiles, Stored, load
from .taint import with_later_taint
from .timeline import Part, Timeline

NOTICE = "Debug strings are not a stable interface. Read them; never parse them."


@dataclass(frozen=True)
class Present:
    """Holds the running system as the daemon has just captured it, or as it was at a shutdown."""

    part: Part
    system: System | None
    is_live: bool = True
    evidence: Evidence = field(default_factory=Evidence)
    # How far the wall clock was then behind the clock as it is set now.
    clock_error: int = 0
    # What is wrong with the file that it was read from.
    damage: str | None = None
    # The key that was pressed shortly before the shutdown.
    press: Press | None = None
    earlier_rings: Sequence[Snapshot] = ()
    # How many lines of its evidence redaction has left out, by what they were of.
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def boot_id(self) -> str:
        return self.part.snapshot.info.boot_id

    @property
    def moment(self) -> str:
        return "now" if self.is_live else "shutdown"

    @property
    def servers(self) -> list[DisplayServer] | None:
        """Gives the display servers, from before the shutdown ended them if a key began that."""
        return (self.press or self.part.snapshot.info).servers

    def as_seen_by(self, reader: Reader) -> "Present":
        left_out: Counter[str] = Counter()
        # Where an earlier boot's record has no owners, its last servers prove none.
        evidence = reader.evidence(self.evidence, [], left_out)
        return replace(
            self,
            part=replace(self.part, snapshot=reader.snapshot(self.part.snapshot, None)),
            earlier_rings=[reader.snapshot(ring, None) for ring in self.earlier_rings],
            evidence=evidence,
            left_out=left_out,
        )

    def with_earlier_rings(self, store: Store) -> "Present":
        rings = []
        for path in store.boot_record(self.boot_id).earlier_rings():
            # A ring that is damaged is left out here, and named in the report by
            # BootRecord.damage().
            with suppress(OSError, ValueError):
                rings.append(Snapshot.open(path))
        return replace(self, earlier_rings=rings)

    @classmethod
    def at_shutdown(cls, store: Store, boot_id: str) -> "Present | None":
        """Returns what is left of an earlier boot's end, and names the files that are damaged."""
        record = store.boot_record(boot_id)
        start = record.start()
        try:
            snapshot = salvage.readable(Snapshot.open(record.shutdown))
            part, damage = Part(snapshot, snapshot.log_records()), snapshot.damage
        except (OSError, ValueError) as error:
            # A boot that had no shutdown has left what it had to an incident.
            has_ending = any(i.manifest.alive_until is not None for i in store.of_boot(boot_id))
            if not record.shutdown.exists() and (has_ending or not record.has_evidence()):
                return None
            snapshot = Snapshot.blank(boot_id, start["time"] if start else 0, record.began())
            part, damage = Part(snapshot, LogFiles([record.boot_log])), codec.reason(error)
        reading = snapshot.reading
        return cls(
            part,
            start["system"] if start else None,
            is_live=False,
            evidence=record.saved_desktop(),
            press=record.press_before(snapshot.info.time),
            damage=damage and f"the boot's {record.shutdown.name}: {damage}",
            clock_error=store.corrected([reading])[reading] - reading.wall,
        )


@dataclass(frozen=True)
class Boot:
    """Holds all that a report says of one boot, from its incident, its present, or both."""

    id: str
    has_incident: bool
    # When the incident began, or else the present.
    moment: int
    # When the signal came that names the incident, and its last. A run of failures can be long.
    later_moments: list[int]
    # The running system, or this boot's shutdown.
    present: Present | None
    system: System | None
    timeline: Timeline
    details: list[Row]
    sections: dict[str, str]
    # The incident's sections under the titles of the present's, so that only their changes are
    # shown.
    earlier_sections: dict[str, str]
    history: activity.History
    # Of the incident's moment, a key's press and the present, by their "of".
    views: dict[str, View]
    # Errors that no rule knows, the nearest to the incident or to the end first.
    complaints: list[Complaint]
    # The lines of other programs that redaction has left out of the users' evidence.
    left_out: Counter[str]


@dataclass(frozen=True)
class Report:
    """Holds what a report says, ready for the text, the JSON or the summary to word it."""

    stored: Stored | None
    # The incident's first, and then the others oldest first.
    boots: list[Boot]
    # The other recent incidents, the latest first.
    others: list[Incident]
    remarks: list[str]
    # Sentences on how often the incident's failure has come, and on which software.
    recurrence: list[str]
    # Whether a text report is to have every line, and not only what fits.
    is_complete: bool


def assemble(
    incident: Incident | None,
    presents: Sequence[Present],
    reader: Reader,
    *,
    earliest: int | None,
    is_complete: bool,
    recurrence: Sequence[str] = (),
    others: Sequence[Incident] = (),
    remarks: Sequence[str] = (),
) -> Report:
    stored = load(incident, reader) if incident else None
    of_incident = {incident.manifest.boot_id: stored} if incident else {}
    of_presents = {present.boot_id: present.as_seen_by(reader) for present in presents}
    boots = [
        _boot(boot_id, of_incident.get(boot_id), of_presents.get(boot_id), earliest, is_complete)
        for boot_id in dict.fromkeys([*of_incident, *of_presents])
    ]
    remarks = [*reader.remarks(), *remarks]
    return Report(stored, boots, list(others), remarks, list(recurrence), is_complete)


def _boot(
    boot_id: str,
    stored: Stored | None,
    present: Present | None,
    earliest: int | None,
    is_complete: bool,
) -> Boot:
    parts, landmarks, system, evidence, views, moment = [], [], None, Evidence(), [], None
    earlier: dict[str, str] = {}
    later_moments: list[int] = []
    if stored:
        snapshots = [part.snapshot for part in stored.parts]
        manifest = stored.incident.manifest
        views.append(activity.of_incident(snapshots, manifest, stored.evidence.clients))
        # Of the checkpoints, only one from the press of a key has jobs and frames.
        at_press = [part.snapshot for part in stored.checkpoints if part.snapshot.info.activity]
        views += (activity.of_present(snapshot, "press", []) for snapshot in at_press[-1:])
        parts += stored.loose_log + stored.parts + stored.checkpoints
        system, moment = stored.system, manifest.monotonic_time
        later_moments = [manifest.lead_signal_time or moment, manifest.latest_signal_time]
        evidence.extend(stored.evidence)
        landmarks.append(Entry(moment, "incident", f">>> {stored.incident.id} begins <<<"))
    if present:
        snapshot = present.part.snapshot
        # A ring from a stop can be older than the incident, if the daemon was started again in
        # between. It then adds nothing.
        if not parts or snapshot.info.time > parts[-1].snapshot.info.time:
            parts.append(present.part)
        system, moment = system or present.system, moment or snapshot.info.time
        views.append(activity.of_present(snapshot, present.moment, present.evidence.clients))
        earlier = {_later(title, present): text for title, text in evidence.sections.items()}
        evidence.extend(_beside_incident(present, evidence) if stored else present.evidence)
    since = _monotonic(earliest, stored.incident if stored else None, present)
    rings = [ring for source in (stored, present) if source for ring in source.earlier_rings]
    events = landmarks + evidence.entries
    timeline = Timeline(_with_rings(parts, rings), since, events, evidence.late_log, is_complete)
    warnings = list(timeline.warnings())
    return Boot(
        boot_id,
        bool(stored),
        moment or 0,
        later_moments,
        present,
        system and with_later_taint(system, warnings),
        timeline,
        evidence.details,
        evidence.sections,
        earlier,
        activity.History([part.snapshot for part in parts]),
        {view["of"]: view for view in views if view},
        complaints.among(warnings, moment or 0),
        # The present has most of the incident's lines again.
        (stored.left_out if stored else Counter()) | (present.left_out if present else Counter()),
    )


def _with_rings(parts: list[Part], rings: list[Snapshot]) -> list[Part]:
    """Puts each earlier ring before the first part that is later than it, if there is one."""
    waiting = sorted({ring.info.time: ring for ring in rings}.items())
    merged: list[Part] = []
    for part in parts:
        while waiting and waiting[0][0] < part.snapshot.info.time:
            merged.append(Part(ring := waiting.pop(0)[1], ring.log_records()))
        merged.append(part)
    return merged


def _later(title: str, present: Present) -> str:
    return f"{title}, {'now' if present.is_live else 'as last saved'}"


def _beside_incident(present: Present, then: Evidence) -> Evidence:
    """Keeps only the evidence that has changed since the incident."""
    now = present.evidence
    changed = {_later(t, present): s for t, s in now.sections.items() if then.sections.get(t) != s}
    return Evidence(
        details=[] if then.details else now.details, sections=changed, entries=now.entries
    )


def _monotonic(wall_time: int | None, incident: Incident | None, present: Present | None) -> int:
    """Puts a time of today's wall clock on the monotonic clock of their boot."""
    if wall_time is None:
        return 0
    since = 0
    if present:
        info = present.part.snapshot.info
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
