"""Incidents on disk: a directory each, with a manifest and a file for each piece of evidence.

A hang often ends at the power button, so the manifest lists a file only once it is synced.
"""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from ..durable import copy_into, sync_directory, write_json
from ..errors import FlightrecError
from ..model import KINDS, Json
from .boots import KEPT_BOOTS, BootRecord

FORMAT = 1
RECENT = timedelta(days=7)
SUMMARY_KEYS = ("id", "time", "kind", "driver", "device", "process", "pid", "signature")

_ID = re.compile(r"[0-9]{8}-[0-9]{6}(-[0-9]+)?")
_MANIFEST = "manifest.json"
_MOST_BOOTS = 100


def write_manifest(directory: Path, manifest: Json) -> None:
    write_json(directory / _MANIFEST, {"format": FORMAT, **manifest})


@dataclass(frozen=True)
class Incident:
    directory: Path
    manifest: Json

    @property
    def id(self) -> str:
        return self.directory.name

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.manifest["time"])

    def amend(self, facts: Json) -> None:
        """On disk only: this object keeps the manifest that it was opened with."""
        write_manifest(self.directory, self.manifest | facts)

    def summary(self) -> Json:
        keys = {key: self.id if key == "id" else self.manifest[key] for key in SUMMARY_KEYS}
        return keys | {"glitch": bool(self.manifest.get("glitch"))}

    def pieces(self, role: str) -> list[Json]:
        return [piece for piece in self.manifest["pieces"] if piece["role"] == role]

    def path(self, piece: Json) -> Path:
        return self.directory / Path(piece["name"]).name

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.directory.iterdir())


def most_important(incidents: list[Incident]) -> Incident | None:
    """The most severe, and the latest among equals."""

    def mildness(incident: Incident) -> tuple[int, bool]:
        return KINDS.index(incident.manifest["kind"]), bool(incident.manifest.get("glitch"))

    return min(reversed(incidents), key=mildness, default=None)


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._incidents = root / "incidents"
        self._boots = root / "boots.json"
        self._boot_records = root / "boots"

    def exists(self) -> bool:
        return os.access(self._incidents, os.R_OK)

    def prepare(self, boot_id: str) -> None:
        self._incidents.mkdir(mode=0o700, parents=True, exist_ok=True)
        for unfinished in self._incidents.glob(".*"):
            shutil.rmtree(unfinished, ignore_errors=True)
        for draft in (*self._incidents.glob("*/.*"), *self._boot_records.glob("*/.*")):
            draft.unlink()
        boots = self.boots()
        if boot_id not in boots:
            write_json(self._boots, [*boots, boot_id][-_MOST_BOOTS:])

    def boots(self) -> list[str]:
        """The boots in which the daemon ran, oldest first."""
        try:
            return list(json.loads(self._boots.read_bytes()))
        except (OSError, ValueError):
            return []

    def boot_record(self, boot_id: str) -> BootRecord:
        return BootRecord(self._boot_records / boot_id)

    def boot_records(self) -> list[BootRecord]:
        return [BootRecord(directory) for directory in self._boot_records.glob("*")]

    def forget_old_boots(self) -> None:
        kept = self.boots()[-KEPT_BOOTS - 1 :]
        for record in self.boot_records():
            if record.id not in kept:
                record.remove()

    def create(self, manifest: Json, snapshot: BinaryIO | None = None) -> Path:
        """Stores an incident, with its first piece if it has one, and returns its directory."""
        stem = datetime.fromisoformat(manifest["time"]).strftime("%Y%m%d-%H%M%S")
        self._incidents.mkdir(mode=0o700, parents=True, exist_ok=True)
        hidden = self._reserve(stem)
        try:
            if snapshot:
                copy_into(hidden / manifest["pieces"][0]["name"], snapshot)
            write_manifest(hidden, manifest)
            directory = hidden.rename(hidden.with_name(hidden.name[1:]))
        except OSError:
            shutil.rmtree(hidden, ignore_errors=True)
            raise
        sync_directory(self._incidents)
        return directory

    def _reserve(self, stem: str) -> Path:
        number = 1
        while True:
            name = stem if number == 1 else f"{stem}-{number}"
            hidden = self._incidents / f".{name}"
            with suppress(FileExistsError):
                hidden.mkdir(mode=0o700)
                if not (self._incidents / name).exists():
                    return hidden
                hidden.rmdir()
            number += 1

    def scan(self) -> tuple[list[Incident], list[FlightrecError]]:
        """The incidents, oldest first, and what is wrong with those that do not open."""
        incidents, errors = [], []
        for directory in self._incidents.glob("[0-9]*"):
            try:
                incidents.append(self.open(directory.name))
            except FlightrecError as error:
                errors.append(error)
        return sorted(incidents, key=lambda incident: (incident.time, incident.id)), errors

    def incidents(self) -> list[Incident]:
        return self.scan()[0]

    def that_matters(self) -> Incident | None:
        oldest = datetime.now().astimezone() - RECENT
        return most_important([i for i in self.incidents() if i.time >= oldest])

    def open(self, incident_id: str) -> Incident:
        directory = self._directory(incident_id)
        try:
            incident = Incident(directory, json.loads((directory / _MANIFEST).read_bytes()))
            if incident.manifest["format"] > FORMAT:
                raise FlightrecError(
                    f"incident {incident_id} was stored by a newer flightrec", "Upgrade to read it."
                )
            KINDS.index(incident.summary()["kind"])
            incident.time.astimezone()
        except (OSError, ValueError, KeyError, TypeError):
            raise FlightrecError(
                f"the manifest of incident {incident_id} is damaged",
                f"Its files are in {directory}; `flightrec rm {incident_id}` removes them.",
            ) from None
        return incident

    def remove(self, incident_id: str) -> None:
        directory = self._directory(incident_id)
        # Renamed first, so that an interrupted removal leaves no half incident in view.
        try:
            shutil.rmtree(directory.rename(directory.with_name(f".removed-{incident_id}")))
        except OSError as error:
            raise FlightrecError(
                f"cannot remove incident {incident_id} from {self.root}: {error.strerror}",
                "Make that disk writable, and use sudo if the store is root's.",
            ) from None

    def add_repeats(self, signature: str, count: int) -> None:
        """Counts occurrences that got no incident of their own on the latest one that did."""
        for incident in [i for i in self.incidents() if i.manifest["signature"] == signature][-1:]:
            incident.amend({"repeats": incident.manifest.get("repeats", 0) + count})

    def _directory(self, incident_id: str) -> Path:
        if len(incident_id) < 32 and _ID.fullmatch(incident_id):
            directory = self._incidents / incident_id
            if directory.is_dir():
                return directory
        raise FlightrecError(
            f"there is no incident {incident_id!r}", "`flightrec list` shows the stored ones."
        )
