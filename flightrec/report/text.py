"""Writes a report as text, for the maintainer who opens it."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from ..model import Entry, Row
from ..redact import Redact, redacted_batches
from ..text import labelled, lines_of, printable
from ..units import SECOND, counted
from . import activity_text, verdict
from .assemble import NOTICE, Boot, Report
from .redaction import redacted
from .system import system_rows

_HEAD = "[%12.6f] %-9s %7s "
_LEGEND = (
    "Seconds since boot, source, then pid or log level. `ring` lines are DRM debug messages.\n\n"
)
_MOMENTS = {"incident": "at the incident", "now": "now", "shutdown": "at the shutdown"}


def render(report: Report, redact: Redact) -> Iterator[str]:
    def table(rows: Iterable[Row]) -> str:
        return labelled((redact(label), redact(value)) for label, value in rows)

    yield f"flightrec report: {printable(redact(_title(report)))}\n{NOTICE}\n"
    if report.stored:
        yield "\n" + table(verdict.incident_rows(report.stored, report.boots[0]))
    if report.others:
        yield "\n" + table(verdict.other_rows(report))
    for boot in report.boots:
        if boot.present:
            yield "\n" + table(verdict.present_rows(boot.present, boot, report.stored))
    if report.remarks:
        yield "\n" + table(("Note", remark) for remark in report.remarks)
    if contents := table(_contents(report)):
        yield "\n" + contents
    for boot in report.boots:
        of = _which(boot) if len(report.boots) > 1 else ""
        if boot.system:
            yield f"\n== System{of} ==\n\n" + table(system_rows(boot.system, boot.details))
        for name, view in boot.views.items():
            yield f"\n== Jobs, frames and buffers, {_MOMENTS[name]} ==\n\n"
            lines = activity_text.lines(
                redacted(view, cache(redact)), everything=report.is_complete
            )
            yield from (f"{line}\n" for line in lines)
        yield f"\n== Timeline{of} ==\n\n{_LEGEND}"
        left_out: Counter[str] = Counter()
        yield from map(_lines, redacted_batches(boot.timeline.entries(), redact, left_out))
        if left_out:
            yield f"\n{_left_out(left_out)}\n"
        for name, text in boot.sections.items():
            yield f"\n== {printable(redact(name))}{of} ==\n\n"
            # The bar keeps a line of this text from posing as one of the report's own.
            yield from (f"| {printable(line)}".rstrip() + "\n" for line in lines_of(redact(text)))
    yield "\n== End of report ==\n"


def _title(report: Report) -> str:
    if report.stored:
        return verdict.title(report.stored)
    present = report.boots[0].present
    if not present or present.is_live:
        return "no recent incident"
    if present.press:
        return f"an earlier boot, ended by {present.press.key.text} with no failure noticed"
    return "an earlier boot, in which no incident was noticed"


def _contents(report: Report) -> Iterator[Row]:
    """Says where to find things, as a timeline of many thousand lines hides what follows it."""
    if report.stored:
        yield "Find", 'the incident in the timeline: search for ">>>"'
    titles = dict.fromkeys(title for boot in report.boots for title in boot.sections)
    if titles:
        lines = textwrap.wrap(
            f"after the timeline: {'; '.join(titles)}", 88, break_on_hyphens=False
        )
        yield from (("Find", line) for line in lines)


def _left_out(counts: Counter[str]) -> str:
    parts = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
    lines = counted(counts.total(), "log line")
    return f"Redaction left out {lines} unrelated to graphics ({parts}); --no-redact keeps them."


def _which(boot: Boot) -> str:
    if boot.has_incident:
        return " of the incident's boot"
    return " of this boot" if boot.present and boot.present.is_live else " of the boot before this"


def _lines(entries: list[Entry]) -> str:
    texts = [
        f"{detail}: {text}" if detail and pid is not None else text
        for _, _, text, pid, detail in entries
    ]
    # Most batches have nothing to escape, and one look at the whole shows that.
    is_plain = " ".join(texts).isprintable()
    lines = []
    for (time, source, _, pid, detail), text in zip(entries, texts, strict=True):
        head = _HEAD % (time / SECOND, source, printable(detail or "") if pid is None else pid)
        if is_plain:
            lines.append(f"{head}{text}\n")
        else:
            # Every line bears its source, so no text can pose as another's line.
            lines += (f"{head}{printable(line)}\n" for line in text.split("\n"))
    return "".join(lines)
