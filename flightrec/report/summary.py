"""Says how to file a report: where, with which files, and what to paste into the tracker."""

import json
import textwrap
from collections.abc import Iterable, Iterator

from ..model import REPORT_FILE, Row
from ..model.incident import UNKNOWN, Kind, ProcessRole, Verdict
from ..redact import Redact
from ..store import recurrence
from ..store.incidents import Store
from ..store.recurrence import Occurrence, Tally
from ..text import labelled, printable
from ..units import counted
from . import trackers, verdict
from .assemble import Report
from .query import Query
from .redaction import redacted
from .system import system_rows
from .trackers import Tracker


def render(report: Report, store: Store, redact: Redact, query: Query) -> str:
    """Answers `show --summary`."""
    incident = report.stored and report.stored.incident
    tally = recurrence.of_signature(store, incident) if incident else None
    title = printable(redact(_title(report) + verdict.shortage_text(report)))
    body = _body(report, tally, redact)
    places = _places(report, redact)
    whole = f"show {query.id}" if query.id else f"dump{_boot_flag(query)}"
    attachments = [(REPORT_FILE, f"flightrec {whole} > {REPORT_FILE}"), *_dumps(report)]
    if query.json:
        fields = {
            "title": title,
            "body": body,
            "trackers": [
                {"address": place.address, "when": place.when, "search": link}
                for place, link in places
            ],
            "attach": [{"file": file, "command": how} for file, how in attachments],
            "recurrence": tally and redacted(_shown(tally), redact),
        }
        return json.dumps(fields) + "\n"
    rows = [("Title", title), *_place_rows(places)]
    rows += (("Attach", f"{file}, from: {command}") for file, command in attachments)
    return f"{labelled(rows)}\nPaste the rest, and fill in the first part:\n\n{body}"


def advice(report: Report, redact: Redact, query: Query) -> Iterator[Row]:
    """Tells whoever has just saved the report what it is about, and what to do with it."""
    yield from ((label, redact(text)) for label, text in _gist(report))
    yield from _place_rows(_places(report, redact))
    yield from (("Attach too", f"{file}, from: {command}") for file, command in _dumps(report))
    yield "To paste", f"a title and a text, from: flightrec show --summary{_boot_flag(query)}"


def _gist(report: Report) -> Iterator[Row]:
    if stored := report.stored:
        manifest = stored.incident.manifest
        yield "What", _title(report) + verdict.shortage_text(report)
        when = f"{verdict.age_text(stored.incident)} ago, at {manifest.time:%Y-%m-%d %H:%M}"
        yield "When", when
        if manifest.kind.is_gpu_failure or manifest.kind == Kind.DISPLAY:
            yield "Outcome", verdict.outcome_text(manifest)
    else:
        yield "What", verdict.report_title(report)
    if any(not boot.is_live for boot in report.boots[1:]):
        yield "Also", "the report has the end of the previous boot, in case the trouble was there"


def _boot_flag(query: Query) -> str:
    return "" if query.boot is None else f" --boot {query.boot}"


def _places(report: Report, redact: Redact) -> list[tuple[Tracker, str | None]]:
    """Gives each tracker, the likeliest first, with a link that searches it."""
    boot = report.boots[0]
    failure = report.stored.incident.manifest if report.stored else Verdict()
    words = redact(trackers.words_of(failure))
    game = trackers.words_of_game(redact(_game(report) or ""))
    return [
        (it, trackers.search(it.address, (it.is_by_game and game) or words))
        for it in trackers.for_incident(failure, boot.system, report.other_cause, boot.blamed)
    ]


def _place_rows(places: list[tuple[Tracker, str | None]]) -> Iterator[Row]:
    yield from (("File at", f"{place.address}  ({place.when})") for place, _ in places)
    if link := next((link for _, link in places if link), None):
        yield "Search", f"{link}  (it may be known already)"


def _shown(tally: Tally) -> dict[str, object]:
    def end(it: Occurrence) -> dict[str, str | None]:
        return {"time": it["time"].isoformat(), "kernel": it["kernel"], "mesa": it["mesa"]}

    counts = {"incidents": tally["incidents"], "occurrences": tally["occurrences"]}
    return {**counts, "first": end(tally["first"]), "latest": end(tally["latest"])}


def _game(report: Report) -> str | None:
    blamed = report.boots[0].blamed
    return blamed.steam_name if blamed else None


def _title(report: Report) -> str:
    if not (stored := report.stored):
        system = report.boots[0].system
        names = dict.fromkeys(filter(None, (gpu.driver for gpu in (system.gpus if system else ()))))
        return f"(say what you saw) with {' and '.join(names) or 'no GPU driver'}"
    manifest = stored.incident.manifest
    if manifest.process_role in (ProcessRole.SERVER, ProcessRole.UNIT):
        return verdict.title(stored)
    failure = manifest.signature.split("/")[2:]
    process = manifest.process and f"in {_game(report) or manifest.process}"
    details = " ".join(filter(None, (*(f.replace("-", " ") for f in failure), process)))
    return ": ".join(filter(None, (verdict.title(stored), details)))


def _body(report: Report, tally: Tally | None, redact: Redact) -> str:
    def block(rows: Iterable[Row]) -> str:
        # Nothing in an indented block is Markdown, and no value can end it.
        return textwrap.indent(labelled((label, redact(text)) for label, text in rows), "    ")

    stored, boot = report.stored, report.boots[0]
    machine = boot.system and system_rows(boot.system, boot.system_details, in_full=False)
    kernel = stored.incident.manifest.kernel if stored else UNKNOWN
    parts = {
        "What I was doing": "(Say what you did, and whether you can make it happen again.)\n",
        "What happened": block(_event_rows(report)),
        "How often": block(_recurrence_rows(report, tally) if tally else ()),
        "System": block(machine or [("Kernel", kernel)]),
    }
    text = "\n".join(f"### {heading}\n\n{content}" for heading, content in parts.items() if content)
    return f"{text}\nThe attached report has the kernel log and the DRM debug messages.\n"


def _event_rows(report: Report) -> Iterator[Row]:
    boot = report.boots[0]
    if report.stored:
        yield from verdict.event_rows(report.stored, boot)
    else:
        yield "Signal", "none: flightrec noticed no failure"
        for it in report.boots:
            yield from verdict.moment_rows(it, is_subject=it is boot)


def _recurrence_rows(report: Report, tally: Tally) -> Iterator[Row]:
    assert report.stored
    yield "Signature", report.stored.incident.manifest.signature
    if tally["incidents"] > 1 or not report.recurrence:
        seen = "once" if tally["occurrences"] == 1 else counted(tally["occurrences"], "time")
        if tally["occurrences"] > tally["incidents"]:
            seen += f", in {counted(tally['incidents'], 'incident')}"
        yield "In all", seen
    yield from (("Seen", sentence) for sentence in report.recurrence)
    for label, it in (("First", tally["first"]), ("Latest", tally["latest"]))[: tally["incidents"]]:
        yield label, f"{it['time'].date()}, kernel {it['kernel']}, Mesa {it['mesa'] or 'unknown'}"


def _dumps(report: Report) -> Iterator[tuple[str, str]]:
    """Yields the file that has the crash dumps, if there are any, with the command to make it."""
    if (stored := report.stored) and (stored.dump_files or stored.evidence.files):
        file = f"{verdict.DUMPS_FILE} (raw dumps can hold screen contents)"
        yield file, verdict.export_command(stored.incident)
