"""Shares a window's rows among the panels."""

from itertools import zip_longest
from typing import NamedTuple

from rich.text import Text

from ..units import SECOND
from . import figures, panels
from .figures import MILLISECOND, duration
from .sample import Sample

_LEAST_WIDTH_FOR_TWO = 76
# A frame graph's modest and full height, with its title, figures and ruler.
_GRAPH_HEIGHTS = (7, 19)


class Zoom(NamedTuple):
    # The time that the frame graph and all figures cover.
    span: int
    # The job lanes cover less, because a job takes a small part of a frame.
    lane_span: int


_SPAN_SECONDS = (1, 2, 5, 10, 20, 30, 60, 60)
_LANE_SPAN_MILLISECONDS = (10, 40, 100, 200, 1000, 4000, 20_000, 60_000)
ZOOMS = [
    Zoom(seconds * SECOND, milliseconds * MILLISECOND)
    for seconds, milliseconds in zip(_SPAN_SECONDS, _LANE_SPAN_MILLISECONDS, strict=True)
]
DEFAULT_ZOOM = 3


def lines(sample: Sample, zoom: Zoom, width: int, height: int) -> list[Text]:
    screens, rings = figures.screens(sample), figures.rings(sample)
    colours, nothing = panels.palette(sample, rings), f"none in the last {duration(zoom.span)}"
    jobs = [panels.empty("Jobs", nothing, width)]
    if rings:
        jobs = panels.jobs(rings, sample, zoom.lane_span, colours, width)
    is_split = bool(sample.loads and sample.memory) and width >= _LEAST_WIDTH_FOR_TWO
    left_width = width // 2 - 2 if is_split else width
    load = panels.load(sample, colours, left_width)
    memory = panels.memory(sample, colours, width - left_width - 2 if is_split else width)
    notes = panels.notes(sample, width)

    # Each panel's needs, from the barest to the fullest.
    tables = [max(len(load), len(memory))] if is_split else [len(load), len(memory)]
    needs = [
        *([(2, *_GRAPH_HEIGHTS)] * len(screens) or [(1, 1, 1)]),
        (1, min(len(jobs), 12), len(jobs)),
        *((1, min(rows, 5), rows) for rows in tables),
        (min(len(notes), 1), min(len(notes), 2), len(notes)),
    ]
    heights = iter(_shared(height, needs))

    shown = [] if screens else [panels.empty("Frames", nothing, width)][: next(heights)]
    for screen in screens:
        shown += panels.frames(screen, sample, zoom.span, width, next(heights))
    shown += cut(jobs, next(heights))
    if is_split:
        rows = next(heights)
        for left, right in zip_longest(cut(load, rows), cut(memory, rows), fillvalue=Text()):
            shown.append(Text.assemble(panels.fitted(left, left_width), "  ", right))
    else:
        shown += cut(load, next(heights)) + cut(memory, next(heights))
    rows = next(heights)
    if 0 < rows < len(notes):
        rest = Text(" (n: all notes)", "dim")
        notes[rows - 1] = panels.fitted(notes[rows - 1], width - len(rest)) + rest
    return shown + notes[:rows]


def cut(panel: list[Text], height: int) -> list[Text]:
    if len(panel) <= height or height < 3:
        return panel[:height]
    return [*panel[: height - 1], Text(f" … {len(panel) - height + 1} more lines", "dim")]


def _shared(rows: int, needs: list[tuple[int, int, int]]) -> list[int]:
    """Deals rows out in turn, meeting every panel's smaller need before anyone's larger one."""
    heights = [0] * len(needs)
    for wanted in zip(*needs, strict=True):
        while rows > 0 and (short := [i for i, n in enumerate(wanted) if heights[i] < n]):
            for index in short[:rows]:
                heights[index] += 1
            rows -= len(short)
    return heights
