"""Opens a stored incident's files for a report, and keeps what can be read of damaged ones."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..collect.table import COMPOSITOR, DEVICES
from ..inspect.dumps.summary import Summary
from ..linux.kernel_log import LEVELS
from ..model import codec
from ..model.evidence import Evidence
from ..model.incident import Piece, Role
from ..model.servers import DisplayServer
from ..model.snapshot import SnapshotInfo
from ..model.system import System
from ..store import pieces
from ..store.incidents import Incident
from ..store.snapshots import Snapshot
from . import dump_summaries, salvage
from .timeline import Part


@dataclass(frozen=True)
class LogFiles:
    """Reads the lines of some kernel log files anew each time that they are wanted."""

    paths: list[Path]

    def __iter__(self) -> Iterator[bytes]:
        for path in self.paths:
            # The report names a file that cannot be read.
            with suppress(OSError), path.open("rb") as file:
                # After a hole, the next line is whole.
                yield from (line.rpartition(b"\0")[2] for line in file)


@dataclass
class Stored:
    """Holds an incident, with those of its files that open."""

    incident: Incident
    parts: list[Part] = field(default_factory=list)
    system: System | None = None
    missing: list[str] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)
    # Of a boot that ended without a shutdown: those that are newer than the incident's own parts.
    checkpoints: list[Part] = field(default_factory=list)
    earlier_rings: list[Snapshot] = field(default_factory=list)
    # The crash dumps as they are now, and what each that could be read says, by its name.
    dump_files: list[Piece] = field(default_factory=list)
    dumps: dict[str, Summary] = field(default_factory=dict)
    # The kernel log, if no snapshot opens.
    loose_log: list[Part] = field(default_factory=list)
    # What is wrong with each piece that is lost or damaged, by its name.
    damage: dict[str, str] = field(default_factory=dict)

    @property
    def info(self) -> SnapshotInfo | None:
        """Gives the first snapshot that has the recorder's status."""
        infos = (part.snapshot.info for part in self.parts + self.checkpoints[-1:])
        return next((info for info in infos if info.status), None)

    @property
    def servers(self) -> list[DisplayServer] | None:
        """Gives the display servers as the incident found them."""
        press, info = self.incident.manifest.press, self.info
        if press and not self.parts:
            return press.servers
        return info.servers if info else None


def load(incident: Incident) -> Stored:
    manifest = incident.manifest
    stored = Stored(incident, missing=list(manifest.missing))
    if not manifest.is_complete:
        stored.missing.append("later evidence: the capture is still running, or was cut short")
    # A log whose snapshot does not open goes with the next one that does.
    logs = {piece.snapshot: incident.path(piece) for piece in manifest.pieces_of(Role.KERNEL_LOG)}
    unplaced: list[Path] = []
    # A dump's summary and a backtrace, which can come late, go before the drivers' files.
    for piece in sorted(manifest.pieces, key=lambda it: it.name in (DEVICES.file, COMPOSITOR.file)):
        name, path, is_vouched_for = piece.name, incident.path(piece), False
        if name in logs:
            unplaced.append(logs.pop(name))
        try:
            is_vouched_for = pieces.check(path, piece)
        except (OSError, ValueError) as error:
            stored.damage[name] = codec.reason(error)
        # Whatever can still be read of a damaged file is shown.
        try:
            if piece.role in (Role.SNAPSHOT, Role.CHECKPOINT):
                snapshot = Snapshot.open(path)
                if not is_vouched_for:
                    snapshot = salvage.readable(snapshot)
                stored.damage |= {name: snapshot.damage} if snapshot.damage else {}
                _take_snapshot(stored, piece.role, snapshot, unplaced)
            else:
                _take(stored, piece.role, path)
        except (OSError, ValueError) as error:
            stored.damage.setdefault(name, codec.reason(error))
        if piece.role == Role.CRASH_DUMP:
            size = path.stat().st_size if path.is_file() else 0
            is_whole = name not in stored.damage and piece.is_whole
            stored.dump_files.append(replace(piece, size=size, is_whole=is_whole))
    _place_last(stored, [*unplaced, *logs.values()])
    stored.missing += (f"{name}: {damage}" for name, damage in stored.damage.items())
    stored.missing += stored.evidence.missing
    return stored


def _take_snapshot(stored: Stored, role: Role, snapshot: Snapshot, logs: list[Path]) -> None:
    if role == Role.SNAPSHOT:
        stored.parts.append(Part(snapshot, LogFiles(logs.copy())))
        logs.clear()
    elif not stored.parts or snapshot.info.time > stored.parts[-1].snapshot.info.time:
        stored.checkpoints.append(Part(snapshot, snapshot.log_records()))


def _place_last(stored: Stored, logs: list[Path]) -> None:
    """Finds a place for the logs that no later snapshot has taken."""
    if stored.parts and isinstance(last := stored.parts[-1].log, LogFiles):
        last.paths.extend(logs)
    elif logs:
        manifest = stored.incident.manifest
        blank = Snapshot.blank(manifest.boot_id, manifest.monotonic_time, 0)
        stored.loose_log.append(Part(blank, LogFiles(logs)))


def _take(stored: Stored, role: Role, path: Path) -> None:
    if role == Role.EARLIER_RING:
        stored.earlier_rings.append(Snapshot.open(path))
    elif role == Role.SYSTEM:
        stored.system = codec.read(System, path)
    elif role == Role.EVIDENCE:
        evidence = codec.read(Evidence, path)
        if not all(0 <= level < len(LEVELS) for _, level, _ in evidence.late_log):
            raise ValueError("the file is damaged")
        stored.evidence.extend(evidence)
    elif role == Role.CRASH_DUMP and (summary := dump_summaries.summary_of(path)):
        if summary.failure:
            stored.missing.append(f"a summary of {path.name}: {summary.failure}")
        else:
            stored.dumps[path.name] = summary
            stored.evidence.sections[f"Summary of {path.name}"] = summary.text
