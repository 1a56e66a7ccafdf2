"""Writes a report as text, for the maintainer who opens it."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..model import Entry, Row
from ..redact import Redact, is_left_out, redacted_batches
from ..text import labelled, printable
from ..units import SECOND, counted
from . import blocks, recording, verdict
from .assemble import NOTICE, Boot, Report
from .blocks import Block, heading
from .excerpt import UNSEEN_GAP, Excerpt, Shown
from .folding import Folder
from .sorts import Sort, shares
from .system import system_rows

MOST_BYTES = 300_000

_HEAD = "[%12.6f] %-9s %7s "
_LEGEND = (
    "Seconds since boot, source, then pid or log level. `ring` lines are DRM debug messages.\n"
)
_FOLD_LEGEND = (
    "A `fold` stands for routine messages from call sites shown above it; values may differ.\n"
)
_END = "\n== End of report ==\n"
_BLOCK_WEIGHT = 0.5
# The boots that a report is not about get these shares of the usual room.
_PRESENT_WEIGHT, _ENDING_WEIGHT = 0.25, 0.5
# The first screen says so if lines of these sorts are left out.
_TELLING = (Sort.RARE, Sort.WARNING, Sort.EVENT)
_SHARE_FOR_ORDERS = 6
_SLACK_BYTES = 2000


class _BootBlocks(NamedTuple):
    boot: Boot
    # Begins the headings of every boot but the first.
    prefix: str
    activity: list[Block]
    evidence: list[Block]


def render(report: Report, redact: Redact) -> Iterator[str]:
    boots = [
        _BootBlocks(
            boot,
            "" if boot is report.boots[0] else f"In {boot.name}: ",
            list(blocks.of_activity(report, boot, redact)),
            list(blocks.of_evidence(report, boot, redact)),
        )
        for boot in report.boots
    ]
    if report.is_complete:
        yield from _complete(report, boots, redact)
        return
    excerpts = [Excerpt(b, MOST_BYTES, lambda e: is_left_out(e, redact)) for b in report.boots]
    # Only the finished text shows what redaction, headings and patterns add.
    room = MOST_BYTES
    while True:
        text = "".join(_abridged(report, boots, excerpts, room, redact))
        if (excess := len(text.encode()) - MOST_BYTES) <= 0 or not room:
            break
        room = max(room - min(excess + _SLACK_BYTES, room // 2 + 1), 0)
    yield text


def _complete(report: Report, boots: list[_BootBlocks], redact: Redact) -> Iterator[str]:
    yield from _first_screen(report, redact, _contents(report, boots))
    for boot, prefix, activity, evidence in boots:
        yield from _system(report, boot, prefix, redact)
        yield from (block.text(prefix=prefix) for block in activity)
        yield f"{heading('Timeline', prefix)}{_LEGEND}\n"
        hidden = boot.left_out.copy()
        yield from _timeline(boot.timeline.entries(), redact, hidden)
        yield _hidden_text(hidden)
        yield from (block.text(prefix=prefix) for block in evidence)
    yield _recording(recording.rows(report), redact) + _END


def _abridged(
    report: Report, boots: list[_BootBlocks], excerpts: list[Excerpt], room: int, redact: Redact
) -> Iterator[str]:
    rooms, folder = shares(_claims(boots, excerpts), room), Folder(room // _SHARE_FOR_ORDERS)
    all_shown = [
        excerpt.shown({sort: rooms[number, sort] for sort in excerpt.sizes}, folder)
        for number, excerpt in enumerate(excerpts)
    ]
    telling = Counter({it: all_shown[0].left_out[it] for it in _TELLING})
    contents = list(_contents(report, boots))
    if lacking := _counts(+telling):
        contents.insert(0, ("Caveat", f"there was no room for {lacking}, which --all shows"))
    yield from _first_screen(report, redact, contents)
    for number, ((boot, prefix, activity, evidence), shown) in enumerate(
        zip(boots, all_shown, strict=True)
    ):
        yield from _system(report, boot, prefix, redact)
        yield from (block.text(rooms[number, block.title], prefix) for block in activity)
        yield f"{heading('Timeline', prefix)}{_LEGEND}{_FOLD_LEGEND if folder.folded else ''}\n"
        hidden = boot.left_out.copy()
        yield from _timeline(shown.lead_up, redact, hidden)
        yield from (block.text(rooms[number, block.title], prefix) for block in evidence)
        if earlier := "".join(_timeline(shown.earlier, redact, hidden)):
            yield heading("Boot log and earlier events", prefix) + earlier
        yield _hidden_text(hidden)
    if folder.orders:
        lines = (f"order {number}: {order}" for number, order in enumerate(folder.orders, 1))
        wrapped = (textwrap.fill(line, 98, subsequent_indent="  ") for line in lines)
        yield Block("Order of folded patterns", list(wrapped)).text()
    yield _recording([*recording.rows(report), *_abridgement_rows(all_shown[0], folder)], redact)
    yield _END


def _claims(
    boots: list[_BootBlocks], excerpts: list[Excerpt]
) -> dict[tuple[int, Sort | str], tuple[int, float]]:
    """Gives the size and weight of each sort of line and each block, by the boot's number."""
    claims: dict[tuple[int, Sort | str], tuple[int, float]] = {}
    for number, (boot, _, activity, evidence) in enumerate(boots):
        is_bystander = number and boot.is_live
        scale = _PRESENT_WEIGHT if is_bystander else _ENDING_WEIGHT if number else 1
        for sort, size in excerpts[number].sizes.items():
            is_early = sort in (Sort.BOOT, Sort.LOG, Sort.START_UP)
            weight = 0 if is_bystander and is_early else sort.weight
            claims[number, sort] = size, weight * scale
        claims |= {(number, b.title): (b.size, _BLOCK_WEIGHT * scale) for b in activity + evidence}
    return claims


def _table(rows: Iterable[Row], redact: Redact) -> str:
    return labelled((redact(label), redact(value)) for label, value in rows)


def _first_screen(report: Report, redact: Redact, contents: Iterable[Row]) -> Iterator[str]:
    yield f"flightrec report: {printable(redact(verdict.report_title(report)))}\n{NOTICE}\n"
    stored = report.stored
    groups = [
        verdict.incident_rows(stored, report.boots[0], report.recurrence) if stored else (),
        verdict.other_rows(report),
        *(verdict.present_rows(boot, is_subject=boot is report.boots[0]) for boot in report.boots),
        (("Note", remark) for remark in report.remarks),
        contents,
    ]
    yield from (f"\n{table}" for rows in groups if (table := _table(rows, redact)))


def _system(report: Report, boot: Boot, prefix: str, redact: Redact) -> Iterator[str]:
    title, rows = (
        "System",
        list(system_rows(boot.system, boot.system_details) if boot.system else ()),
    )
    if not report.is_complete and (lead := report.boots[0]) is not boot and lead.system:
        known = set(system_rows(lead.system, lead.system_details))
        changed = {label for label, _ in known ^ set(rows)}
        title, rows = "Differences in the system", [row for row in rows if row[0] in changed]
    if rows:
        yield heading(title, prefix) + _table(rows, redact)


def _recording(rows: Iterable[Row], redact: Redact) -> str:
    table = _table(rows, redact)
    return table and heading("How this was recorded") + table


def _contents(report: Report, boots: list[_BootBlocks]) -> Iterator[Row]:
    if (lead := report.boots[0]).has_landmark:
        what = "the incident" if lead.moment == lead.source.time else "the press of the key"
        yield "Find", f'{what} in the timeline: search for ">>>"'
    titles = [block.title for block in boots[0].evidence if not block.is_repeat]
    titles += [] if report.is_complete else ["the boot log"]
    titles += (it.boot.name for it in boots[1:])
    text = f"after the timeline: {'; '.join([*titles, 'how this was recorded'])}"
    yield from (("Find", line) for line in textwrap.wrap(text, 88, break_on_hyphens=False))


def _abridgement_rows(shown: Shown, folder: Folder) -> Iterator[Row]:
    if folder.folded:
        yield "Folded", f"{counted(folder.folded, 'routine message')}, which --all shows"
    if counts := _counts(shown.left_out):
        yield "Left out", f"for lack of room, {counts}, which --all shows"


def _counts(lines: Counter[Sort]) -> str:
    return ", ".join(counted(count, sort.noun) for sort, count in lines.items())


def _hidden_text(counts: Counter[str]) -> str:
    if not counts:
        return ""
    parts = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
    lines = counted(counts.total(), "log line")
    return (
        f"\nRedaction left out {lines} unrelated to graphics ({parts}); --no-redact keeps them.\n"
    )


def _timeline(entries: Iterable[Entry], redact: Redact, hidden: Counter[str]) -> Iterator[str]:
    for batch in redacted_batches(entries, redact, hidden):
        yield _lines([e for e in batch if e.text != UNSEEN_GAP or e.source != "gap"])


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
