"""Hides what identifies a person or a machine. Nothing else looks inside ring messages."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from ..collect import monitors
from ..linux import kernel_log
from ..model import Entry
from ..report.assemble import Report
from .redactor import Redactor

__all__ = ["Redact", "Redactor", "prepare", "redacted_batches", "unredacted"]

Redact = Callable[[str], str]

_BATCH = 256
_Item = TypeVar("_Item")


def unredacted(text: str) -> str:
    return text


def prepare(redact: Redact, report: Report) -> None:
    """Reads ahead, so that a value is hidden even before the line that says what it is."""
    if isinstance(redact, Redactor) and not redact.has_learnt:
        dumps = report.stored.dumps.values() if report.stored else ()
        details = [row for boot in report.boots for row in boot.details]
        redact.learn(
            ("\n".join(lines) for lines in _batches(_trusted_texts(report))),
            programs=filter(None, (dump["dump"]["details"].get("cmdline") for dump in dumps)),
            models=(text for label, text in details if label == "Monitors"),
        )


def redacted_batches(
    entries: Iterable[Entry], redact: Redact, left_out: Counter[str] | None = None
) -> Iterator[list[Entry]]:
    """A timeline needs a pass of its own, because an EDID takes many of its lines.

    The lines of unrelated subsystems are dropped, and counted in `left_out`.
    """
    batches = _batches(entries)
    if isinstance(redact, Redactor):
        return redact.timeline(batches, Counter() if left_out is None else left_out)
    if redact is unredacted:
        return batches
    return (
        [e._replace(text=redact(e.text), detail=e.detail and redact(e.detail)) for e in batch]
        for batch in batches
    )


def _trusted_texts(report: Report) -> Iterator[str]:
    """Not marks: with one, any user could have a word of their choice struck from the report."""
    # The incident lacks a monitor that had dropped off, and every monitor after a power cut.
    yield from (edid.hex(" ") for edid in monitors.edids())
    for boot in report.boots:
        yield boot.system.get("command_line") or ""
        yield from boot.sections.values()
        yield from (text for _, _, text in boot.timeline.late_log)
        yield from (text for _, text in boot.details)
        yield from (entry.text for entry in boot.timeline.landmarks)
        for part in boot.timeline.parts:
            lines = kernel_log.parse(part.log)
            yield from (line.text for line in lines if line.level != kernel_log.DEBUG)


def _batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch
