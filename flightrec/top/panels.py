"""Draws the live view's panels as lines. Text() takes no markup, so a name is only ever text."""

import textwrap
from collections.abc import Iterator

from rich.text import Text

from ..activity.model import Owner
from ..units import format_size
from . import charts, figures
from .charts import Axis
from .figures import Ring, Screen, duration, ms
from .sample import Sample

# The terminal's own colours, which suit its background. Red and yellow mean trouble.
_COLOURS = ("cyan", "magenta", "green", "bright_blue", "bright_cyan", "bright_magenta")
_SCALE_WIDTH = 8
_LEAST_CHART_WIDTH = 16
_LEGEND = f"{charts.WAITING} waits {charts.RUNNING} runs"

Palette = dict[int, str]


def palette(sample: Sample, rings: list[Ring]) -> Palette:
    """Gives a colour to each pid that uses an engine, so that neighbours differ."""
    pids = {lane.owner.pid for ring in rings for lane in ring.lanes}
    pids |= {load.owner.pid for load in sample.loads or () if load.owner and load.busy}
    return {pid: _COLOURS[index % len(_COLOURS)] for index, pid in enumerate(sorted(pids))}


def frames(screen: Screen, sample: Sample, span: int, width: int, height: int) -> list[Text]:
    is_late = any(flip.missed_vblanks for flip in screen.flips)
    pace = Text.assemble(
        f"{screen.crtc}  ",
        (f"{screen.fps:.1f} fps", "bold"),
        "  ",
        (screen.missed, "yellow" if is_late else ""),
    )
    times = Text(f" {screen.intervals or 'each came after a rest'}")
    if latencies := screen.latencies:
        times.append("   commit to flip ", "dim")
        brief = f"p50 {ms(latencies.p50)}  max {ms(latencies.max)}"
        times.append(str(latencies) if width >= 100 else brief)
    lines = [title("Frames", pace, width), times]
    rows = height - 3
    if rows < 1 or width < _SCALE_WIDTH + _LEAST_CHART_WIDTH:
        return lines[:height]
    axis, scale = Axis(sample.time, span, width - _SCALE_WIDTH), charts.scale_for(screen.intervals)
    for row, bars in enumerate(charts.frame_graph(screen.flips, axis, scale, rows)):
        # A label gives the height of its row's upper edge.
        label = f"{scale * (rows - row) / rows / figures.MILLISECOND:.0f} ms"
        is_labelled = screen.intervals and row in (0, rows // 2)
        lines.append(Text.assemble((f"{label if is_labelled else '':>7} ", "dim"), bars))
    return [*lines, Text.assemble(" " * _SCALE_WIDTH, axis.ruler())]


def jobs(rings: list[Ring], sample: Sample, span: int, colours: Palette, width: int) -> list[Text]:
    """Draws the jobs panel. The ruler is above the lanes, so that it stays when some are cut."""
    name_width = 24 if width >= 100 else 18
    columns = ("p50", "p90", "p99", "max") if width >= 100 else ("p50", "p99", "max")
    lane_width = max(width - name_width - 6 * (len(columns) + 1), _LEAST_CHART_WIDTH)
    axis = Axis(sample.time, span, lane_width)
    about = f"latency in ms over {duration(sample.time - sample.since)}   {_LEGEND}"
    if any(not batch.started for batch in sample.finished):
        about += f" {charts.START_UNSEEN} start not seen"
    heads = "".join(f"{head:>6}" for head in ("jobs", *columns))
    lines = [
        title("Jobs", Text(about), width),
        Text.assemble(" " * name_width, axis.ruler(), (heads, "dim")),
    ]
    for ring in rings:
        lines.append(Text.assemble(f" {ring.name}  ", (ring.backlog, "yellow")))
        for owner, batches, latencies in ring.lanes:
            times = (ms(getattr(latencies, column)) if latencies else "-" for column in columns)
            name = _name(owner, colours, name_width, indent=2)
            cells = "".join(f" {cell:>5}" for cell in (len(batches), *times))
            lines.append(Text.assemble(name, charts.lane(batches, axis, colours[owner.pid]), cells))
    return lines


def load(sample: Sample, colours: Palette, width: int) -> list[Text]:
    engines = figures.engines(sample)
    if not engines:
        return [empty("Load", figures.why_no_load(sample), width)]
    name_width = min(max(width - 14, 8), 36)

    def row(name: Text, busy: float, colour: str) -> Text:
        bar = charts.meter(busy, max(width - name_width - 5, 0), colour)
        return Text.assemble(fitted(name, name_width - 1), " ", bar, f"{busy:5.0%}")

    def rows() -> Iterator[Text]:
        for engine in engines:
            if engine.by_pmu is not None:
                yield row(Text(f" PMU {engine.name}"), engine.by_pmu, "")
            if engine.summed is not None:
                yield row(Text(f" sum {engine.name}"), engine.summed, "")
            for owner, busy in engine.clients:
                if busy:
                    yield row(_name(owner, colours, name_width - 1, 2), busy, colours[owner.pid])

    return [title("Load", Text("by engine"), width), *rows()]


def memory(sample: Sample, colours: Palette, width: int) -> list[Text]:
    owners = figures.largest_first(sample)
    if not owners:
        return [empty("Memory", "no buffers", width)]
    has_fdinfo = any(memory.regions for memory in owners)
    has_counts = width >= 50 or not has_fdinfo

    def cells(buffers: str, created: str, by_fdinfo: str) -> str:
        return f"{buffers:>8}" * has_counts + f"{created:>11}" + f"{by_fdinfo:>11}" * has_fdinfo

    heads = cells("buffers", "created", "fdinfo")
    name_width = min(max(width - len(heads), 8), 36)
    lines = [Text.assemble(title("Memory", Text(), name_width), (heads, "dim"))]
    for owner, buffers, size, regions in owners:
        sizes = (format_size(n) if n else "-" for n in (size, sum(regions.values())))
        name = _name(owner, colours, name_width, indent=1)
        lines.append(Text.assemble(name, cells(f"{buffers:,}", *sizes)))
    return lines


def notes(sample: Sample, width: int) -> list[Text]:
    return [
        Text(line, "dim")
        for remark in figures.remarks(sample)
        for line in textwrap.wrap(f"Note: {remark}", max(width, 10), subsequent_indent="  ")
    ]


def empty(name: str, why: str, width: int) -> Text:
    return title(name, Text(why, "dim"), width)


def title(name: str, about: Text, width: int) -> Text:
    line = Text.assemble((name, "bold"), " ", about, " " if about else "")
    line.append("─" * (width - line.cell_len), "dim")
    return line


def fitted(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def _name(owner: Owner | None, colours: Palette, width: int, indent: int) -> Text:
    """Fits a process's name and pid. The name is cut first, as the pid tells namesakes apart."""
    if not owner or not owner.pid:
        return fitted(Text(" " * indent + str(owner or "unknown (older)")), width)
    pid = f" {owner.pid} "
    name = Text(" " * indent + owner.name)
    name.truncate(max(width - len(pid), 1), overflow="ellipsis")
    name.stylize(colours.get(owner.pid, ""))
    return fitted(name.append(pid, "dim"), width)
