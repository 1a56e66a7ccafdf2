"""Gathers what a report says, for the renderers to word."""

from dataclasses import dataclass, field

from ..model import Entry, Row, codec
from ..model.evidence import Evidence
from ..model.system import System
from ..store.clocks import Reading
from ..store.incidents import Incident, Store
from ..store.snapshots import Snapshot
from . import activity, salvage
from .json_keys import View
from .stored import LogFiles, Stored, load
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

    @classmethod
    def at_shutdown(cls, store: Store, boot_id: str, routine_limit: int | None) -> "Present | None":
        """Returns what is left of an earlier boot's end, and names the files that are damaged."""
        record = store.boot_record(boot_id)
        start = record.start()
        try:
            snapshot = salvage.readable(Snapshot.open(record.shutdown), routine_limit)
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
            damage=damage and f"the boot's {record.shutdown.name}: {damage}",
            clock_error=store.corrected([reading])[reading] - reading.wall,
        )


@dataclass(frozen=True)
class Boot:
    id: str
    has_incident: bool
    has_present: bool
    system: System | None
    timeline: Timeline
    details: list[Row]
    sections: dict[str, str]
    history: activity.History
    # Of the incident's moment and of the present, by their "of".
    views: dict[str, View]


@dataclass(frozen=True)
class Report:
    stored: Stored | None
    present: Present | None
    boots: list[Boot]
    remarks: list[str]
    is_complete: bool


def assemble(
    incident: Incident | None,
    present: Present | None,
    *,
    earliest: int | None,
    routine_limit: int | None,
    remarks: list[str],
) -> Report:
    stored = load(incident, routine_limit) if incident else None
    stored_boot = incident.manifest.boot_id if incident else None
    present_boot = present.part.snapshot.info.boot_id if present else None
    boots = []
    for boot_id in dict.fromkeys(filter(None, (stored_boot, present_boot))):
        parts, landmarks, system, evidence = [], [], None, Evidence()
        views = []
        if stored and boot_id == stored_boot:
            snapshots = [part.snapshot for part in stored.parts]
            manifest = stored.incident.manifest
            views.append(activity.of_incident(snapshots, manifest, stored.evidence.clients))
            parts += stored.loose_log + stored.parts + stored.checkpoints
            system = stored.system
            evidence.extend(stored.evidence)
            start = manifest.monotonic_time
            landmarks.append(Entry(start, "incident", f">>> {stored.incident.id} begins <<<"))
        if present and boot_id == present_boot:
            # The daemon may have been stopped, and started again, before the incident.
            if not parts or present.part.snapshot.info.time > parts[-1].snapshot.info.time:
                parts.append(present.part)
            system = system or present.system
            name = "now" if present.is_live else "shutdown"
            views.append(activity.of_present(present.part.snapshot, name, present.evidence.clients))
            evidence.extend(
                _beside_incident(present.evidence, evidence)
                if boot_id == stored_boot
                else present.evidence
            )
        since = _monotonic(
            earliest,
            incident if boot_id == stored_boot else None,
            present if boot_id == present_boot else None,
        )
        timeline = Timeline(
            parts, since, routine_limit, landmarks + evidence.entries, evidence.late_log
        )
        roles = boot_id == stored_boot, boot_id == present_boot
        history = activity.History([part.snapshot for part in parts])
        by_name = {view["of"]: view for view in views if view}
        details, sections = evidence.details, evidence.sections
        boots.append(Boot(boot_id, *roles, system, timeline, details, sections, history, by_name))
    return Report(stored, present, boots, remarks, is_complete=routine_limit is None)


def _beside_incident(now: Evidence, then: Evidence) -> Evidence:
    """Keeps only the evidence that has changed since the incident."""
    changed = {
        f"{t}, now": text for t, text in now.sections.items() if then.sections.get(t) != text
    }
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
