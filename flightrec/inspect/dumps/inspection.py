"""What `inspect` prints about a file of dumps."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import FlightrecError
from ...model import KINDS, Json
from ...text import labelled
from ...units import counted
from ..logs import output
from ..logs.incidents import incidents_in
from ..logs.reader import LogReader
from . import extraction, structured, wording
from .analysis import Analysis, analyse
from .files import DumpFile

_REPORTED_KEYS = ("kind", "driver", "device", "process", "pid", "signature", "signal", "outcome")


class Options(NamedTuple):
    genxml: Path | None = None
    extract_to: Path | None = None
    with_state: bool = False


class Inspection:
    """Reads all of the file first, so that a refusal comes before any output."""

    def __init__(self, file: DumpFile, options: Options) -> None:
        self._found: list[tuple[Json, str]] = []
        self.extracted = 0
        for number, finding in enumerate(file.findings(), 1):
            analysis = analyse(finding.dump, options.genxml)
            incident = structured.incident(analysis, finding.line)
            incident["dump"]["member"] = finding.member
            _complete(incident, _reported_incident(file.reported))
            self._found.append((incident, _dump_text(incident, analysis, options)))
            if options.extract_to:
                self.extracted += extraction.extract(finding.dump, number, options.extract_to)
        self._dumps = len(self._found)
        others = _logged_incidents(file, self._found[0][0]["line"]) if self._found else []
        if not self._found and (reported := _reported_incident(file.reported)):
            others = [reported]
        self._found[:0] = [(incident, output.incident_text(incident)) for incident in others]
        if not self._found:
            raise FlightrecError(
                f"the archive {file.name} has no GPU crash dump and no flightrec report",
                "Unpack it, and inspect the kernel log in it if there is one.",
            )

    def as_json(self) -> Iterator[str]:
        return output.as_json(incident for incident, _ in self._found)

    def as_text(self) -> Iterator[str]:
        yield from (f"{text}\n" for _, text in self._found)
        dumps = counted(self._dumps, "crash dump")
        yield f"{counted(len(self._found), 'incident')}, with {dumps}.\n"


def _dump_text(incident: Json, analysis: Analysis, options: Options) -> str:
    member = incident["dump"]["member"]
    rows = [*([("File", member)] if member else []), *wording.rows(analysis)]
    sections = wording.sections(analysis, with_state=options.with_state)
    return output.incident_text(incident) + labelled(rows) + sections


def _reported_incident(reported: Json) -> Json | None:
    """Of an exported archive, which anyone may have written."""
    if reported.get("kind") not in KINDS:
        return None
    texts = {key: reported.get(key) for key in _REPORTED_KEYS}
    incident: Json = {key: None if text is None else str(text) for key, text in texts.items()}
    pid, count = reported.get("pid"), reported.get("count")
    return incident | {
        "pid": pid if type(pid) is int else None,
        "count": count if type(count) is int else 1,
        "outcome_state": str(reported.get("outcome_state", "unknown")),
        "uncertain": reported.get("uncertain") is True,
        "glitch": reported.get("glitch") is True,
        "line": None,
        "stamp": str(reported.get("time")),
    }


def _complete(incident: Json, reported: Json | None) -> None:
    """The recorder knew the device, and what came of the hang."""
    if reported:
        incident["device"] = incident["device"] or reported["device"]
        incident.update({key: reported[key] for key in ("outcome", "outcome_state")})
        if not incident["process"] and not incident["pid"]:
            incident["process"], incident["pid"] = reported["process"], reported["pid"]


def _logged_incidents(file: DumpFile, first_dump_line: int) -> list[Json]:
    """A bug report can have a log beside its dump. A dump's own lines bear no time."""
    with suppress(FlightrecError):
        reader = LogReader(io.BufferedReader(io.BytesIO(file.head)), file.name)
        sightings = (s for s in reader.sightings() if s.line < first_dump_line or s.stamp)
        return list(incidents_in(sightings))
    return []
