"""Draws frame times and jobs in block characters."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from rich.text import Text

from .figures import MILLISECOND, Percentiles, duration
from .sample import Batch, Flip

WAITING, RUNNING, START_UNSEEN, FAILED = "─", "▇", "▒", "x"
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AFTER_PAUSE, _OFF_SCALE = "·", "▲"
_BY_MISSED_VBLANKS = ("green", "yellow", "red")


class Axis(NamedTuple):
    now: int
    span: int
    width: int

    @property
    def step(self) -> int:
        return self.span // self.width

    def column(self, time: int) -> int:
        """Returns a time's column. Columns begin at fixed times, so a scrolling shape is kept."""
        return min(time // self.step - self.now // self.step, 0) + self.width - 1

    def columns(self, start: int, end: int) -> range:
        return range(max(self.column(start), 0), self.column(end) + 1)

    def ruler(self) -> Text:
        left, middle = f"└ -{duration(self.span)} ", f"┴ -{duration(self.span // 2)} "
        half = self.width // 2
        line = left.ljust(half, "─") + middle if half >= 16 else left
        return Text(line.ljust(self.width - 6, "─") + " now ┘", "dim")


def scale_for(intervals: Percentiles | None) -> int:
    """Chooses a scale with room above the usual frame, which one long stall cannot flatten."""
    wanted = min(max(intervals.max, 1.5 * intervals.p50), 4 * intervals.p50) if intervals else 0
    scales = (n * int(10**power) * MILLISECOND for power in range(9) for n in (2, 4, 6, 8, 10))
    return next(scale for scale in scales if scale >= wanted)


def frame_graph(flips: Iterable[Flip], axis: Axis, scale: int, height: int) -> list[Text]:
    """Draws frame times as bars, each column as high as its longest frame."""
    longest: dict[int, Flip] = {}
    for flip in flips:
        for column in axis.columns(flip.time - (flip.interval or 0), flip.time):
            if column not in longest or (flip.interval or 0) > (longest[column].interval or 0):
                longest[column] = flip
    bars = [_bar(longest.get(column), scale, height) for column in range(axis.width)]
    return [_joined((glyphs[row], style) for glyphs, style in bars) for row in range(height)]


def lane(batches: Iterable[Batch], axis: Axis, colour: str) -> Text:
    """Draws one client's jobs. A block's height is the share of its column in which they ran."""
    cells = [(" ", "")] * axis.width
    ran = [0] * axis.width
    failures = []
    origin = (axis.now // axis.step - axis.width + 1) * axis.step
    for batch in batches:
        end = batch.ended or axis.now
        if end < origin:
            continue
        glyph = START_UNSEEN if batch.ended and not batch.started else WAITING
        for column in axis.columns(batch.queued, batch.started or end):
            cells[column] = (glyph, colour)
        if batch.started:
            for column in axis.columns(batch.started, end):
                left = origin + column * axis.step
                ran[column] += max(min(end, left + axis.step) - max(batch.started, left), 0)
        if batch.has_failed:
            failures.append(axis.column(end))
    for column, time in enumerate(ran):
        if time:
            # Never the full block, which would touch the lane above.
            cells[column] = (_EIGHTHS[min(-(-7 * time // axis.step), 7)], colour)
    for column in failures:
        cells[column] = (FAILED, "bold red")
    return _joined(cells)


def meter(fraction: float, width: int, colour: str) -> Text:
    filled = round(min(max(fraction, 0), 1) * width)
    return Text.assemble(("▇" * filled, colour), ("·" * (width - filled), "dim"))


def _bar(flip: Flip | None, scale: int, height: int) -> tuple[str, str]:
    """Returns a bar's glyphs from the top down, and its style."""
    if not flip:
        return " " * height, ""
    style = _BY_MISSED_VBLANKS[min(flip.missed_vblanks, 2)]
    if flip.interval is None:
        return _AFTER_PAUSE.rjust(height), style
    if flip.interval > scale:
        return _OFF_SCALE.ljust(height, "█"), style
    eighths = max(round(8 * height * flip.interval / scale), 1)
    rows = reversed(range(height))
    return "".join(_EIGHTHS[min(max(eighths - 8 * row, 0), 8)] for row in rows), style


def _joined(cells: Iterable[tuple[str, str]]) -> Text:
    runs = groupby(cells, key=lambda cell: cell[1])
    return Text.assemble(*(("".join(glyph for glyph, _ in run), style) for style, run in runs))
