"""What to paste into a tracker."""

import json
import textwrap
from collections.abc import Iterable, Iterator

from ..model import Json
from ..redact import Redact, prepare
from ..store import recurrence
from ..store.incidents import Store
from ..text import labelled, printable
from ..units import counted
from . import trackers, verdict
from .assemble import Report, Stored
from .status import Row
from .structured import redacted
from .system import system_rows

_VERDICT_LABELS = (
    "Signal",
    "Doubt",
    "Count",
    "Waits on",
    "Dump says",
    "Process",
    "Stuck job",
    "Outcome",
    "Ending",
)
_LEFT_TO_THE_REPORT = ("Connectors", "drm.debug", "Booted as")


def render(report: Report, store: Store, redact: Redact, *, as_json: bool) -> Iterator[str]:
    assert report.stored
    prepare(redact, report)
    stored, incident = report.stored, report.stored.incident
    tally = recurrence.of_signature(store, incident.manifest["signature"])
    fields = {
        "title": printable(redact(_title(stored))),
        "body": _body(report, stored, tally, redact),
        "trackers": trackers.for_incident(incident.manifest, stored.system),
        "attach": list(_attachments(stored)),
        "recurrence": redacted(tally, redact),
    }
    yield json.dumps(fields) + "\n" if as_json else _as_text(fields)


def _as_text(fields: Json) -> str:
    rows = [("Title", fields["title"])]
    rows += (("File at", f"{t['address']}  ({t['when']})") for t in fields["trackers"])
    rows += (("Attach", f"{a['file']}, from: {a['command']}") for a in fields["attach"])
    return f"{labelled(rows)}\nPaste the rest, and fill in the first part:\n\n{fields['body']}"


def _title(stored: Stored) -> str:
    manifest = stored.incident.manifest
    failure = manifest["signature"].split("/")[2:]
    process = manifest["process"] and f"in {manifest['process']}"
    details = " ".join(filter(None, (*(f.replace("-", " ") for f in failure), process)))
    return ": ".join(filter(None, (verdict.title(stored), details)))


def _body(report: Report, stored: Stored, tally: Json, redact: Redact) -> str:
    def block(rows: Iterable[Row]) -> str:
        # Nothing in an indented block is Markdown, and no value can end it.
        return textwrap.indent(labelled((label, redact(text)) for label, text in rows), "    ")

    boot = report.boots[0]
    happened = (row for row in verdict.incident_rows(stored, boot) if row[0] in _VERDICT_LABELS)
    machine = system_rows(boot) if boot.system else [("Kernel", stored.incident.manifest["kernel"])]
    parts = {
        "What I was doing": "(Say what you did, and whether you can make it happen again.)\n",
        "What happened": block(happened),
        "How often": block(_recurrence_rows(stored.incident.manifest["signature"], tally)),
        "System": block(row for row in machine if row[0] not in _LEFT_TO_THE_REPORT),
    }
    text = "\n".join(f"### {heading}\n\n{content}" for heading, content in parts.items())
    return f"{text}\nThe attached report has the kernel log and the DRM debug messages.\n"


def _recurrence_rows(signature: str, tally: Json) -> Iterator[Row]:
    yield "Signature", signature
    seen = "once" if tally["occurrences"] == 1 else counted(tally["occurrences"], "time")
    if tally["occurrences"] > tally["incidents"]:
        seen += f", in {counted(tally['incidents'], 'incident')}"
    yield "Seen", seen
    for label in ("First", "Latest")[: tally["incidents"]]:
        when = tally[label.lower()]
        yield (
            label,
            f"{when['time'][:10]}, kernel {when['kernel']}, Mesa {when['mesa'] or 'unknown'}",
        )


def _attachments(stored: Stored) -> Iterator[Json]:
    name = stored.incident.id
    yield {"file": "report.txt", "command": f"flightrec show {name} > report.txt"}
    if stored.incident.pieces("crash-dump") or stored.evidence.files:
        command = f"sudo flightrec export {name} -o dumps.tar.gz"
        yield {"file": "dumps.tar.gz (raw dumps can hold screen contents)", "command": command}
