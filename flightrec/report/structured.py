"""A report as JSON, streamed. docs/commands.md lists the keys."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from ..model import Entry, Json
from ..model.outcomes import stored_state
from ..redact import Redact, prepare, redacted_batches
from ..units import SECOND
from .assemble import NOTICE, Report, Stored

_DETAILS = ("kernel", "signal", "signal_count", "outcome", "seconds_to_outcome", "complete")


def render(report: Report, redact: Redact) -> Iterator[str]:
    def unclosed(fields: Json, last_key: str) -> str:
        # Thousands of jobs have the same few names.
        return f'{json.dumps(redacted(fields, cache(redact)))[:-1]}, "{last_key}": ['

    prepare(redact, report)
    live = report.present if report.present and report.present.is_live else None
    head = {
        "notice": NOTICE,
        "incident": _incident(report.stored) if report.stored else None,
        "status": live.part.snapshot.info.status if live else None,
        "notes": report.remarks,
    }
    yield unclosed(head, "boots")
    for boot in report.boots:
        system = {
            key: value for key, value in boot.system.items() if key not in ("host_name", "private")
        }
        about = {
            "current": bool(live) and boot.has_present,
            "system": system,
            "details": [{"label": label, "text": text} for label, text in boot.details],
            "sections": [{"title": title, "text": text} for title, text in boot.sections.items()],
            "torn": boot.timeline.torn,
            "activity": list(boot.views.values()),
            "jobs": list(boot.history.jobs()),
            "frames": list(boot.history.frames()),
            "recorded_until": boot.history.until,
        }
        yield ("\n" if boot is report.boots[0] else ",\n") + unclosed(about, "timeline")
        separator = "\n"
        left_out: Counter[str] = Counter()
        for batch in redacted_batches(boot.timeline.entries(), redact, left_out):
            yield separator + ",\n".join(json.dumps(_entry(entry)) for entry in batch)
            separator = ",\n"
        yield f'], "left_out": {json.dumps(left_out, sort_keys=True)}}}'
    yield "]}\n"


def redacted(value: Any, redact: Redact) -> Any:
    match value:
        case str():
            return redact(value)
        case list() | tuple():
            return [redacted(item, redact) for item in value]
        case dict():
            return {_key(key, redact): redacted(item, redact) for key, item in value.items()}
    return value


def _key(key: Any, redact: Redact) -> Any:
    """The format's own keys stay, even if someone is named after one."""
    is_own = isinstance(key, str) and key.isascii() and key.isidentifier()
    return key if is_own else redacted(key, redact)


def _incident(stored: Stored) -> Json:
    incident = stored.incident
    return {
        **incident.summary(),
        **{key: incident.manifest[key] for key in _DETAILS},
        "process_inferred": incident.manifest.get("process_role") == "inferred",
        "outcome_state": stored_state(incident.manifest),
        "uncertain": incident.manifest.get("uncertain", False),
        "count": incident.manifest.get("count", 1),
        "mesa": stored.evidence.mesa,
        "repeats": incident.manifest.get("repeats", 0),
        "waits_on": [text for label, text in stored.evidence.verdict if label == "Waits on"],
        "unclean_end": "alive_until" in incident.manifest,
        "seconds_after_boot": incident.manifest["monotonic_time"] / SECOND,
        "status": stored.info.status if stored.info else None,
        "missing": stored.missing,
        "crash_dumps": [
            {key: dump[key] for key in ("name", "type", "bytes", "whole")}
            | {"summary": stored.dumps.get(dump["name"])}
            for dump in incident.pieces("crash-dump")
        ],
    }


def _entry(entry: Entry) -> Json:
    fields: Json = {"time": entry.time / SECOND, "source": entry.source, "text": entry.text}
    if entry.pid is not None:
        fields["pid"] = entry.pid
    if entry.detail:
        fields["level" if entry.pid is None else "process"] = entry.detail
    return fields
