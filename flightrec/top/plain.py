"""Prints samples as plain text, for a pipe or a log."""

import itertools
from collections.abc import Iterator

from ..text import labelled
from ..units import SECOND, counted, format_size
from . import figures
from .feed import Feed
from .sample import Sample
from .selection import Selection


def show(feed: Feed, selection: Selection, interval: float, count: int | None) -> None:
    printed: list[str] = []
    for index in range(count) if count else itertools.count():
        sample = selection.apply(feed.next())
        if not index:
            # It comes with a minute of history.
            sample = sample.last(round(interval * SECOND))
        remarks = figures.remarks(sample)
        new_notes = [("Note", remark) for remark in remarks if remark not in printed]
        printed = remarks
        print(labelled([*_rows(sample, selection), *new_notes]), flush=True)


def _rows(sample: Sample, selection: Selection) -> Iterator[tuple[str, str]]:
    span = figures.duration(sample.time - sample.since)
    yield "Sample", f"the {span} up to {sample.time / SECOND:.3f} s after boot"
    if str(selection):
        yield "Showing", str(selection)
    for label, lines, why_empty in (
        ("Frames", _frames(sample), "none"),
        ("Jobs", _jobs(sample), "none"),
        ("Load", _loads(sample), figures.why_no_load(sample)),
        ("Memory", _memory(sample), "no buffers"),
    ):
        yield from ((label, line) for line in list(lines) or [why_empty])


def _frames(sample: Sample) -> Iterator[str]:
    for screen in figures.screens(sample):
        yield f"{screen.crtc}: {screen.fps:.1f} fps, {screen.missed}"
        if screen.intervals:
            yield f"  frame time      {screen.intervals}"
        if screen.latencies:
            yield f"  commit to flip  {screen.latencies}"


def _jobs(sample: Sample) -> Iterator[str]:
    for ring in figures.rings(sample):
        yield f"{ring.name}: {ring.backlog or 'none unfinished'}"
        for lane in ring.lanes:
            failures = sum(batch.has_failed for batch in lane.batches)
            failed = f", {failures:,} failed" if failures else ""
            latency = f", latency {lane.latencies}" if lane.latencies else ""
            yield f"  {lane.owner}: {counted(len(lane.batches), 'job')}{failed}{latency}"


def _loads(sample: Sample) -> Iterator[str]:
    for engine in figures.engines(sample):
        sources = ((engine.by_pmu, "the PMU"), (engine.summed, "fdinfo"))
        totals = (f"{busy:.0%} by {source}" for busy, source in sources if busy is not None)
        yield f"{engine.name}: {', '.join(totals)}"
        yield from (f"  {owner}: {busy:.0%}" for owner, busy in engine.clients if busy)


def _memory(sample: Sample) -> Iterator[str]:
    for owner, buffers, size, regions in figures.largest_first(sample):
        parts = [f"{format_size(size)} in {counted(buffers, 'buffer')}"] if buffers else []
        if regions:
            sizes = (f"{format_size(size)} of {region}" for region, size in regions.items())
            parts.append(f"by fdinfo {', '.join(sizes)}")
        yield f"{owner or 'unknown (older than the recording)'}: {'; '.join(parts)}"
