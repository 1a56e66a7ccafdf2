"""What `inspect` prints about a log, streamed."""

import json
from collections.abc import Iterable, Iterator

from ...detect.titles import DOUBT, title_of
from ...model import Json
from ...text import labelled, printable, process_text
from ...units import counted
from .reader import LogReader


def as_json(incidents: Iterable[Json]) -> Iterator[str]:
    # Nothing is printed until the file is known to be a log.
    before = opening = '{"incidents": ['
    for incident in incidents:
        yield f"{before}\n{json.dumps(incident)}"
        before = ","
    yield opening + "]}\n" if before == opening else "\n]}\n"


def as_text(incidents: Iterable[Json], reader: LogReader) -> Iterator[str]:
    total = 0
    for incident in incidents:
        total += 1
        yield incident_text(incident) + "\n"
    found = counted(total, "incident") if total else "No GPU hang, fault or display failure"
    yield f"{found} in {counted(reader.line_count, 'line')}.\n"


def incident_text(incident: Json) -> str:
    return f"{printable(_title(incident))}\n{labelled(_rows(incident))}"


def _title(incident: Json) -> str:
    what = title_of(incident)
    where = f" on {incident['device']}" if incident["device"] else ""
    driver = f" ({incident['driver']})" if incident["driver"] else ""
    times = f", {incident['count']:,} times" if incident["count"] > 1 else ""
    return what[0].upper() + what[1:] + where + driver + times


def _rows(incident: Json) -> Iterator[tuple[str, str]]:
    process = process_text(incident["process"], incident["pid"])
    line = incident["line"] and f"line {incident['line']}"
    yield "Begins", ", at ".join(filter(None, (line, incident["stamp"])))
    yield "Signal", incident["signal"] or "none"
    if incident.get("uncertain"):
        yield "Doubt", DOUBT
    yield "Process", process or "not named by the kernel"
    if incident["outcome"] or (incident["kind"] == "hang" and "dump" not in incident):
        yield "Outcome", incident["outcome"] or "unknown: the log has none"
    yield "Signature", incident["signature"] or "none"
