"""Gathers what a report says, for the renderers to word."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..model import Entry, Json
from ..model.evidence import Evidence
from ..store import pieces
from ..store.clocks import Reading
from ..store.incidents import Incident, Store
from ..store.shapes import System, read_json, reason
from ..store.snapshots import Snapshot, SnapshotInfo
from . import activity, dump_summaries, salvage
from .timeline import Part, Timeline

NOTICE = "Debug strings are not a stable interface. Read them; never parse them."


@dataclass(frozen=True)
class Present:
    """The running system as the daemon has just captured it, or as it was at a shutdown."""

    part: Part
    system: Json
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
            snapshot, damage = salvage.readable(Snapshot.open(record.shutdown), routine_limit)
            part = Part(snapshot, snapshot.log_records())
        except (OSError, ValueError) as error:
            # A boot that had no shutdown has left what it had to an incident.
            has_ending = any(
                "alive_until" in incident.manifest and incident.manifest["boot_id"] == boot_id
                for incident in store.incidents()
            )
            if not record.shutdown.exists() and (has_ending or not record.has_evidence()):
                return None
            snapshot = Snapshot.blank(boot_id, start.get("time", 0), record.began())
            part, damage = Part(snapshot, _Lines([record.boot_log])), reason(error)
        reading = snapshot.info.reading
        return cls(
            part,
            start.get("system", {}),
            is_live=False,
            damage=damage and f"the boot's {record.shutdown.name}: {damage}",
            clock_error=store.corrected([reading])[reading] - reading.wall,
        )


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
    # The kernel log, if no snapshot opens.
    loose_log: list[Part] = field(default_factory=list)
    # The pieces that are lost or damaged: what is wrong with each, by its name.
    damage: dict[str, str] = field(default_factory=dict)

    @property
    def info(self) -> SnapshotInfo | None:
        moments = (part.snapshot.info for part in self.parts + self.checkpoints[-1:])
        return next((moment for moment in moments if moment.status), None)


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
    stored = _load(incident, routine_limit) if incident else None
    stored_boot = incident.manifest["boot_id"] if incident else None
    present_boot = present.part.snapshot.info.boot_id if present else None
    boots = []
    for boot_id in dict.fromkeys(filter(None, (stored_boot, present_boot))):
        parts, landmarks, system, evidence = [], [], {}, Evidence()
        views = []
        if stored and boot_id == stored_boot:
            snapshots = [part.snapshot for part in stored.parts]
            manifest = stored.incident.manifest
            views.append(activity.of_incident(snapshots, manifest, stored.evidence.clients))
            parts += stored.loose_log + stored.parts + stored.checkpoints
            system = stored.system
            evidence.extend(stored.evidence)
            start = manifest["monotonic_time"]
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
    """Only what has changed since."""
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
        moment = present.part.snapshot.info
        since = moment.time + wall_time - moment.wall_time - present.clock_error
    if incident:
        start, later = incident.manifest["monotonic_time"], wall_time - incident.began
        if not present:
            # Counted back from now if that is possible, so that sleep since then hides nothing.
            now = Reading.now()
            is_now = now.boot_id == incident.manifest["boot_id"]
            since = now.monotonic + wall_time - now.wall if is_now else start + later
        if later > 0:
            since = max(since, start + 1)
    return since


def _load(incident: Incident, routine_limit: int | None) -> Stored:
    stored = Stored(incident, missing=list(incident.manifest["missing"]))
    if not incident.manifest["complete"]:
        stored.missing.append("later evidence: the capture is still running, or was cut short")
    # A log whose snapshot does not open goes with the next one that does.
    logs = {piece["snapshot"]: incident.path(piece) for piece in incident.pieces("kernel-log")}
    unplaced: list[Path] = []
    listed = []
    for piece in incident.manifest["pieces"]:
        name, path = piece["name"], incident.path(piece)
        if name in logs:
            unplaced.append(logs.pop(name))
        is_vouched_for = False
        try:
            is_vouched_for = pieces.check(path, piece)
        except (OSError, ValueError) as error:
            stored.damage[name] = reason(error)
        # Whatever can still be read of a damaged file is shown.
        try:
            if piece["role"] in ("snapshot", "checkpoint"):
                snapshot = Snapshot.open(path)
                if not is_vouched_for:
                    snapshot, damage = salvage.readable(snapshot, routine_limit)
                    stored.damage |= {name: damage} if damage else {}
                _take_snapshot(stored, piece["role"], snapshot, unplaced)
            else:
                _take(stored, piece["role"], path)
        except (OSError, ValueError) as error:
            stored.damage.setdefault(name, reason(error))
        listed.append(_as_it_is(piece, path, is_damaged=name in stored.damage))
    _place_last(stored, [*unplaced, *logs.values()])
    stored.incident = replace(incident, manifest=incident.manifest | {"pieces": listed})
    stored.missing += (f"{name}: {damage}" for name, damage in stored.damage.items())
    stored.missing += stored.evidence.missing
    return stored


def _as_it_is(piece: Json, path: Path, *, is_damaged: bool) -> Json:
    """A crash dump is described as it is now, and not as it was saved."""
    if piece["role"] != "crash-dump":
        return piece
    size = path.stat().st_size if path.is_file() else 0
    return piece | {"bytes": size, "whole": not is_damaged and piece["whole"]}


def _take_snapshot(stored: Stored, role: str, snapshot: Snapshot, logs: list[Path]) -> None:
    if role == "snapshot":
        stored.parts.append(Part(snapshot, _Lines(logs.copy())))
        logs.clear()
    elif not stored.parts or snapshot.info.time > stored.parts[-1].snapshot.info.time:
        stored.checkpoints.append(Part(snapshot, snapshot.log_records()))


def _place_last(stored: Stored, logs: list[Path]) -> None:
    """Finds a place for the logs that no later snapshot has taken."""
    if logs and stored.parts:
        last = stored.parts[-1]
        assert isinstance(last.log, _Lines)
        last.log.paths.extend(logs)
    elif logs:
        manifest = stored.incident.manifest
        blank = Snapshot.blank(manifest["boot_id"], manifest["monotonic_time"], 0)
        stored.loose_log.append(Part(blank, _Lines(logs)))


def _take(stored: Stored, role: str, path: Path) -> None:
    match role:
        case "system":
            stored.system = read_json(path, System)
        case "evidence":
            stored.evidence.extend(salvage.evidence(read_json(path, Evidence)))
        case "crash-dump":
            _take_dump(stored, path)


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
        for path in self.paths:
            # The report names a file that cannot be read.
            with suppress(OSError), path.open("rb") as file:
                # After a hole, the next line is whole.
                yield from (line.rpartition(b"\0")[2] for line in file)
