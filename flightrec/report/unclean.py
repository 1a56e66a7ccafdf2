"""Gives what is left of a boot that ended without a shutdown to the incident that explains it."""

import os
from datetime import datetime
from pathlib import Path

from ..collect.evidence import Evidence
from ..detect.outcomes import State, stored_state
from ..durable import sync_directory, write_json
from ..model import Json
from ..units import SECOND
from .boots import BootRecord
from .snapshot import Snapshot
from .store import Incident, Store, most_important

# How long before the last sign of life an incident still explains the end. People can leave
# a frozen screen for hours, while the rest of the machine goes on logging.
_RECOVERED_NS, _UNRECOVERED_NS = 600 * SECOND, 86400 * SECOND


def store_ending(store: Store, record: BootRecord, last_words: Evidence) -> Incident:
    """Can be repeated, if the power goes again meanwhile."""
    start = record.start()
    checkpoints = record.checkpoints()
    # The wall clock moves against the monotonic one, so the latest pair of them counts.
    times = _times_of(checkpoints) or start
    alive_until = max([times["time"], *(entry.time for entry in last_words.entries)])
    of_boot = [i for i in store.incidents() if i.manifest["boot_id"] == record.id]
    incident = most_important([i for i in of_boot if _explains(i.manifest, alive_until)])
    if not incident:
        wall_time = times["wall_time"] + alive_until - times["time"]
        manifest = _unclean(record.id, start["system"], alive_until, wall_time)
        incident = store.open(store.create(manifest).name)

    pieces = {piece["name"]: piece for piece in incident.manifest["pieces"]}

    def add(name: str, role: str) -> Path:
        pieces[name] = {"name": name, "role": role}
        return incident.directory / name

    for checkpoint in checkpoints:
        if not (link := add(checkpoint.name, "checkpoint")).exists():
            os.link(checkpoint, link)
    sync_directory(incident.directory)
    if "system.json" not in pieces:
        write_json(add("system.json", "system"), start["system"])
    write_json(add("last-words.json", "evidence"), vars(last_words))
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


def _times_of(checkpoints: list[Path]) -> Json | None:
    try:
        moment = Snapshot.open(checkpoints[-1]).moment
    except (IndexError, OSError, ValueError):
        return None
    return {"time": moment.time, "wall_time": moment.wall_time}


def _latest_signal(manifest: Json) -> int:
    return int(manifest.get("latest_signal_time") or manifest["monotonic_time"])


def _explains(manifest: Json, alive_until: int) -> bool:
    if manifest.get("glitch"):
        return False
    may_have_lasted = manifest["kind"] in ("hang", "display")
    is_over = not may_have_lasted or stored_state(manifest) == State.RECOVERED
    return alive_until - _latest_signal(manifest) < (_RECOVERED_NS if is_over else _UNRECOVERED_NS)


def _unclean(boot_id: str, system: Json, time: int, wall_time: int) -> Json:
    return {
        "time": datetime.fromtimestamp(wall_time / SECOND).astimezone().isoformat(),
        "monotonic_time": time,
        "boot_id": boot_id,
        "kernel": system["kernel"].split()[0],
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
