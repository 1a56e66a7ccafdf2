"""Gives what is left of a boot that ended without a shutdown to the incident that explains it."""

import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from ..durable import sync_directory
from ..model import codec
from ..model.evidence import Evidence
from ..model.incident import UNKNOWN, Kind, Manifest, Piece, Role
from ..model.outcomes import State
from ..units import SECOND
from .boots import BootRecord
from .clocks import Reading
from .incidents import Incident, Store, most_important
from .pieces import SYSTEM, with_checksum
from .snapshots import Snapshot

# How long before the last sign of life an incident still explains the end. People can leave
# a frozen screen for hours, while the rest of the machine goes on logging.
_RECOVERED_NS, _UNRECOVERED_NS = 600 * SECOND, 86400 * SECOND


def store_ending(store: Store, record: BootRecord, file: str, remains: Evidence) -> Incident:
    """Stores a boot's end, with `remains` as that file. It can be repeated after a power cut."""
    start, checkpoints, of_boot = record.start(), record.checkpoints(), store.of_boot(record.id)
    # The wall clock moves against the monotonic one, so the latest pair of them counts.
    times = _latest_reading(record, of_boot)
    alive_until = max([times.monotonic, *(entry.time for entry in remains.entries)])
    incident = most_important([i for i in of_boot if _explains(i.manifest, alive_until)])
    if not incident:
        wall_time = times.wall + alive_until - times.monotonic
        manifest = Manifest(
            kind=Kind.UNCLEAN,
            signature=Kind.UNCLEAN,
            signal="none: flightrec saw no sign of a GPU failure before the end",
            signal_count=1,
            time=datetime.fromtimestamp(wall_time / SECOND).astimezone(),
            monotonic_time=alive_until,
            boot_id=record.id,
            kernel=start["system"].kernel.partition(" ")[0] if start else UNKNOWN,
            is_complete=False,
        )
        incident = store.open(store.create(manifest).name)

    directory, manifest = incident.directory, incident.manifest
    pieces = {piece.name: piece for piece in manifest.pieces}

    def add(name: str, role: Role) -> None:
        pieces[name] = Piece(name, role)
        # The report names a file that cannot be read.
        with suppress(OSError):
            pieces[name] = with_checksum(pieces[name], directory)

    for checkpoint in checkpoints:
        if not (link := directory / checkpoint.name).exists():
            os.link(checkpoint, link)
        add(checkpoint.name, Role.CHECKPOINT)
    sync_directory(directory)
    if start and SYSTEM not in pieces:
        codec.write(directory / SYSTEM, start["system"])
        add(SYSTEM, Role.SYSTEM)
    codec.write(
        directory / file, replace(remains, missing=[*remains.missing, *record.start_damage()])
    )
    add(file, Role.EVIDENCE)
    manifest.pieces = list(pieces.values())
    manifest.alive_until = max(alive_until, manifest.latest_signal_time)
    manifest.is_complete |= manifest.kind == Kind.UNCLEAN
    incident.save()
    record.end()
    record.drop_checkpoints()
    if checkpoints:
        # It is from a restart of the daemon, and would pass for the end of the boot.
        record.shutdown.unlink(missing_ok=True)
    return incident


def _latest_reading(record: BootRecord, incidents: list[Incident]) -> Reading:
    """Reads the clocks from the latest checkpoint that opens, or else from what is left."""
    for checkpoint in reversed(record.checkpoints()):
        with suppress(OSError, ValueError):
            return Snapshot.open(checkpoint).reading
    if start := record.start():
        return Reading(record.id, start["time"], start["wall_time"])
    readings = [*record.readings(), *(incident.reading for incident in incidents)]
    return max(readings, key=lambda r: r.monotonic, default=Reading(record.id, 0, record.began()))


def _explains(manifest: Manifest, alive_until: int) -> bool:
    may_have_lasted = manifest.kind in (Kind.HANG, Kind.DISPLAY)
    is_over = not may_have_lasted or manifest.outcome_state == State.RECOVERED
    within = _RECOVERED_NS if is_over else _UNRECOVERED_NS
    return not manifest.is_glitch and alive_until - manifest.latest_signal_time < within
