"""Gives what is left of a boot that ended without a shutdown to the incident that explains it."""

import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from ..durable import sync_directory, write_json
from ..model import Json
from ..model.evidence import Evidence
from ..model.outcomes import State, stored_state
from ..units import SECOND
from .boots import BootRecord
from .clocks import Reading
from .incidents import Incident, Store, most_important
from .pieces import fingerprint
from .snapshots import Snapshot

# How long before the last sign of life an incident still explains the end. People can leave
# a frozen screen for hours, while the rest of the machine goes on logging.
_RECOVERED_NS, _UNRECOVERED_NS = 600 * SECOND, 86400 * SECOND


def store_ending(store: Store, record: BootRecord, remains: Evidence) -> Incident:
    """Can be repeated, if the power goes again meanwhile."""
    start = record.start()
    checkpoints = record.checkpoints()
    of_boot = [i for i in store.incidents() if i.manifest["boot_id"] == record.id]
    # The wall clock moves against the monotonic one, so the latest pair of them counts.
    times = _latest_reading(record, of_boot)
    alive_until = max([times.monotonic, *(entry.time for entry in remains.entries)])
    incident = most_important([i for i in of_boot if _explains(i.manifest, alive_until)])
    if not incident:
        wall_time = times.wall + alive_until - times.monotonic
        kernel = start["system"]["kernel"].partition(" ")[0] if start else "unknown"
        manifest = _unclean(record.id, kernel, alive_until, wall_time)
        incident = store.open(store.create(manifest).name)

    directory = incident.directory
    pieces = {piece["name"]: piece for piece in incident.manifest["pieces"]}

    def add(name: str, role: str) -> None:
        pieces[name] = {"name": name, "role": role}
        # The report names a file that cannot be read.
        with suppress(OSError):
            pieces[name] |= fingerprint(directory / name)

    for checkpoint in checkpoints:
        if not (link := directory / checkpoint.name).exists():
            os.link(checkpoint, link)
        add(checkpoint.name, "checkpoint")
    sync_directory(directory)
    if start and "system.json" not in pieces:
        write_json(directory / "system.json", start["system"])
        add("system.json", "system")
    missing = [*remains.missing, *record.start_damage()]
    write_json(directory / "last-words.json", vars(replace(remains, missing=missing)))
    add("last-words.json", "evidence")
    alive_until = max(alive_until, _latest_signal(incident.manifest))
    ending = {"pieces": list(pieces.values()), "alive_until": alive_until}
    if incident.manifest["kind"] == "unclean":
        ending["complete"] = True
    incident.amend(ending)
    record.end()
    record.drop_checkpoints()
    if checkpoints:
        # It is from a restart of the daemon, and would pass for the end of the boot.
        record.shutdown.unlink(missing_ok=True)
    return incident


def _latest_reading(record: BootRecord, incidents: list[Incident]) -> Reading:
    """From the latest checkpoint that opens, or else from what else is left of the boot."""
    for checkpoint in reversed(record.checkpoints()):
        with suppress(OSError, ValueError):
            return Snapshot.open(checkpoint).info.reading
    if start := record.start():
        return Reading(record.id, start["time"], start["wall_time"])
    readings = [*record.readings(), *(incident.reading for incident in incidents)]
    return max(readings, key=lambda r: r.monotonic, default=Reading(record.id, 0, record.began()))


def _latest_signal(manifest: Json) -> int:
    return int(manifest.get("latest_signal_time") or manifest["monotonic_time"])


def _explains(manifest: Json, alive_until: int) -> bool:
    if manifest.get("glitch"):
        return False
    may_have_lasted = manifest["kind"] in ("hang", "display")
    is_over = not may_have_lasted or stored_state(manifest) == State.RECOVERED
    return alive_until - _latest_signal(manifest) < (_RECOVERED_NS if is_over else _UNRECOVERED_NS)


def _unclean(boot_id: str, kernel: str, time: int, wall_time: int) -> Json:
    return {
        "time": datetime.fromtimestamp(wall_time / SECOND).astimezone().isoformat(),
        "monotonic_time": time,
        "boot_id": boot_id,
        "kernel": kernel,
        "kind": "unclean",
        "signature": "unclean",
        "signal": "none: flightrec saw no sign of a GPU failure before the end",
        "signal_count": 1,
        **dict.fromkeys(("uid", "driver", "device", "process", "pid")),
        **dict.fromkeys(("outcome", "seconds_to_outcome")),
        "process_exited": False,
        "pieces": [],
        "missing": [],
        "complete": False,
    }
