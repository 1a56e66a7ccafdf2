"""Gathers what a report says, for the renderers to word."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..collect.evidence import Evidence
from ..model import Entry, Json
from . import activity, dump_summaries
from .boots import BootRecord
from .snapshot import Moment, Snapshot
from .store import Incident
from .timeline import Part, Timeline

NOTICE = "Debug strings are not a stable interface. Read them; never parse them."


@dataclass(frozen=True)
class Present:
    """The running system as the daemon has just captured it, or as it was at a shutdown."""

    part: Part
    system: Json
    is_live: bool = True
    evidence: Evidence = field(default_factory=Evidence)

    @classmethod
    def at_shutdown(cls, record: BootRecord) -> "Present | None":
        try:
            snapshot, system = Snapshot.open(record.shutdown), record.start()["system"]
        except (OSError, ValueError):
            return None
        return cls(Part(snapshot, snapshot.log_records()), system, is_live=False)


@dataclass
class Stored:
    """An incident, with those of its files that open."""

    incident: Incident
    parts: list[Part] = field(default_factory=list)
    system: Json = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)
    # Of a boot that ended without a shutdown: those that are newer than the incident's own parts.
    checkpoints: list[Part] = field(default_factory=list)
    # What each crash dump that could be read says, by its name.
    dumps: dict[str, Json] = field(default_factory=dict)

    @property
    def moment(self) -> Moment | None:
        return next((part.snapshot.moment for part in self.parts + self.checkpoints[-1:]), None)


@dataclass(frozen=True)
class Boot:
    id: str
    has_incident: bool
    has_present: bool
    system: Json
    timeline: Timeline
    details: list[tuple[str, str]]
    sections: dict[str, str]
    history: activity.History
    # Of the incident's moment and of the present, by their "of".
    views: dict[str, Json]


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
    stored = _load(incident) if incident else None
    stored_boot = incident.manifest["boot_id"] if incident else None
    present_boot = present.part.snapshot.moment.boot_id if present else None
    boots = []
    for boot_id in dict.fromkeys(filter(None, (stored_boot, present_boot))):
        parts, landmarks, system, evidence = [], [], {}, Evidence()
        views = []
        if stored and boot_id == stored_boot:
            snapshots = [part.snapshot for part in stored.parts]
            manifest = stored.incident.manifest
            views.append(activity.of_incident(snapshots, manifest, stored.evidence.clients))
            parts += stored.parts + stored.checkpoints
            system = stored.system
            evidence.extend(stored.evidence)
            start = manifest["monotonic_time"]
            landmarks.append(Entry(start, "incident", f">>> {stored.incident.id} begins <<<"))
        if present and boot_id == present_boot:
            # The daemon may have been stopped, and started again, before the incident.
            if not parts or present.part.snapshot.moment.time > parts[-1].snapshot.moment.time:
                parts.append(present.part)
            system = system or present.system
            name = "now" if present.is_live else "shutdown"
            views.append(activity.of_present(present.part.snapshot, name, present.evidence.clients))
            evidence.extend(
                _beside_incident(present.evidence, evidence)
                if boot_id == stored_boot
                else present.evidence
            )
        since = _monotonic(earliest, parts)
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
    """Only what has changed since."""
    changed = {
        f"{t}, now": text for t, text in now.sections.items() if then.sections.get(t) != text
    }
    return Evidence(
        details=[] if then.details else now.details, sections=changed, entries=now.entries
    )


def _monotonic(wall_time: int | None, parts: list[Part]) -> int:
    if wall_time is None or not parts:
        return 0
    latest = parts[-1].snapshot.moment
    return latest.time + wall_time - latest.wall_time


def _load(incident: Incident) -> Stored:
    stored = Stored(incident, missing=list(incident.manifest["missing"]))
    if not incident.manifest["complete"]:
        stored.missing.append("later evidence: the capture is still running, or was cut short")
    # A log whose snapshot does not open goes with the next one that does.
    logs = {piece["snapshot"]: incident.path(piece) for piece in incident.pieces("kernel-log")}
    unplaced: list[Path] = []
    for piece in incident.manifest["pieces"]:
        if piece["name"] in logs:
            unplaced.append(logs[piece["name"]])
        try:
            _take(stored, piece["role"], incident.path(piece), unplaced)
        except (OSError, ValueError, TypeError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            stored.missing.append(f"{piece['name']}: {reason}")
    stored.missing += stored.evidence.missing
    return stored


def _take(stored: Stored, role: str, path: Path, unplaced_logs: list[Path]) -> None:
    match role:
        case "snapshot":
            stored.parts.append(Part(Snapshot.open(path), _Lines(unplaced_logs.copy())))
            unplaced_logs.clear()
        case "checkpoint":
            snapshot = Snapshot.open(path)
            if not stored.parts or snapshot.moment.time > stored.parts[-1].snapshot.moment.time:
                stored.checkpoints.append(Part(snapshot, snapshot.log_records()))
        case "system":
            stored.system = json.loads(path.read_bytes())
        case "evidence":
            stored.evidence.extend(Evidence.from_json(json.loads(path.read_bytes())))
        case "crash-dump":
            _take_dump(stored, path)
        case _:
            path.stat()


def _take_dump(stored: Stored, path: Path) -> None:
    summary = dump_summaries.summary_of(path)
    if "failure" in summary:
        stored.missing.append(f"a summary of {path.name}: {summary['failure']}")
    elif summary:
        stored.dumps[path.name] = summary["incident"]
        stored.evidence.verdict += (("Dump says", line) for line in summary["headlines"])
        stored.evidence.sections[f"Summary of {path.name}"] = summary["text"]


@dataclass(frozen=True)
class _Lines:
    """Files' lines, read anew each time they are wanted."""

    paths: list[Path]

    def __iter__(self) -> Iterator[bytes]:
        for path in filter(Path.exists, self.paths):
            with path.open("rb") as file:
                yield from file
