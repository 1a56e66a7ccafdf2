"""Writes what to paste into a tracker."""

import json
import textwrap
from collections.abc import Iterable, Iterator

from ..model import Row
from ..model.incident import ProcessRole
from ..redact import Redact
from ..store import recurrence
from ..store.incidents import Store
from ..store.recurrence import Occurrence, Tally
from ..text import labelled, printable
from ..units import counted
from . import trackers, verdict
from .assemble import Boot, Report
from .redaction import redacted
from .stored import Stored
from .system import system_rows


def render(report: Report, store: Store, redact: Redact, *, as_json: bool) -> str:
    assert report.stored
    stored, tally = report.stored, recurrence.of_signature(store, report.stored.incident)
    title, body = printable(redact(_title(stored))), _body(stored, report.boots[0], tally, redact)
    places = list(trackers.for_incident(stored.incident.manifest, stored.system))
    if as_json:
        ends = {"first": _shown(tally["first"]), "latest": _shown(tally["latest"])}
        fields = {
            "title": title,
            "body": body,
            "trackers": [place._asdict() for place in places],
            "attach": [{"file": file, "command": how} for file, how in _attachments(stored)],
            "recurrence": redacted({**tally, **ends}, redact),
        }
        return json.dumps(fields) + "\n"
    rows = [("Title", title), *(("File at", f"{address}  ({when})") for address, when in places)]
    rows += (("Attach", f"{file}, from: {command}") for file, command in _attachments(stored))
    return f"{labelled(rows)}\nPaste the rest, and fill in the first part:\n\n{body}"


def _shown(it: Occurrence) -> dict[str, str | None]:
    return {"time": it["time"].isoformat(), "kernel": it["kernel"], "mesa": it["mesa"]}


def _title(stored: Stored) -> str:
    manifest = stored.incident.manifest
    if manifest.process_role in (ProcessRole.SERVER, ProcessRole.UNIT):
        return verdict.title(stored)
    failure = manifest.signature.split("/")[2:]
    process = manifest.process and f"in {manifest.process}"
    details = " ".join(filter(None, (*(f.replace("-", " ") for f in failure), process)))
    return ": ".join(filter(None, (verdict.title(stored), details)))


def _body(stored: Stored, boot: Boot, tally: Tally, redact: Redact) -> str:
    def block(rows: Iterable[Row]) -> str:
        # Nothing in an indented block is Markdown, and no value can end it.
        return textwrap.indent(labelled((label, redact(text)) for label, text in rows), "    ")

    manifest = stored.incident.manifest
    machine = boot.system and system_rows(boot.system, boot.details, in_full=False)
    parts = {
        "What I was doing": "(Say what you did, and whether you can make it happen again.)\n",
        "What happened": block(verdict.event_rows(stored, boot)),
        "How often": block(_recurrence_rows(manifest.signature, tally)),
        "System": block(machine or [("Kernel", manifest.kernel)]),
    }
    text = "\n".join(f"### {heading}\n\n{content}" for heading, content in parts.items())
    return f"{text}\nThe attached report has the kernel log and the DRM debug messages.\n"


def _recurrence_rows(signature: str, tally: Tally) -> Iterator[Row]:
    yield "Signature", signature
    seen = "once" if tally["occurrences"] == 1 else counted(tally["occurrences"], "time")
    if tally["occurrences"] > tally["incidents"]:
        seen += f", in {counted(tally['incidents'], 'incident')}"
    yield "Seen", seen
    for label, it in (("First", tally["first"]), ("Latest", tally["latest"]))[: tally["incidents"]]:
        yield label, f"{it['time'].date()}, kernel {it['kernel']}, Mesa {it['mesa'] or 'unknown'}"


def _attachments(stored: Stored) -> Iterator[tuple[str, str]]:
    """Yields each file to attach, with the command that makes it."""
    name = stored.incident.id
    yield "report.txt", f"flightrec show {name} > report.txt"
    if stored.dump_files or stored.evidence.files:
        command = f"sudo flightrec export {name} -o dumps.tar.gz"
        yield "dumps.tar.gz (raw dumps can hold screen contents)", command
