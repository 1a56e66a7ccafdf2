"""Prints a window of samples as JSON lines, plain lines or a screen. Times are CLOCK_MONOTONIC."""

import json
from collections.abc import Iterator, Sequence

from ...text import printable
from ...units import SECOND, counted
from .registers import Register
from .sampler import Load, Sample, loads

_BAR_WIDTH = 25


def json_lines(registers: Sequence[Register], samples: list[Sample], raw: bool) -> Iterator[str]:
    for sample in samples if raw else ():
        values = {r.title: value for r, value in zip(registers, sample.values, strict=True)}
        yield json.dumps({"type": "sample", "time": sample.time / SECOND, "values": values})
    described = [
        {
            "engine": register.engine,
            "register": register.name,
            "offset": register.offset,
            "steered": register.is_steered,
            "unread": unread,
            "busy": {unit: round(percent, 3) for unit, percent in busy.items()} or None,
        }
        for register, unread, busy in loads(registers, samples)
    ]
    span = {"start": samples[0].time / SECOND, "end": samples[-1].time / SECOND}
    yield json.dumps({"type": "window", **span, "samples": len(samples), "registers": described})


def plain_lines(registers: Sequence[Register], samples: list[Sample], raw: bool) -> Iterator[str]:
    if raw:
        yield "# time, " + ", ".join(map(_label, registers))
        for sample in samples:
            yield f"{sample.time / SECOND:.6f} " + " ".join(f"{v:08x}" for v in sample.values)
    yield _heading(samples)
    for load in loads(registers, samples):
        busy = [f"{unit} {percent:.1f}%" for unit, percent in _busiest(load)]
        yield f"  {_label(load.register):28} {', '.join(busy + _remarks(load))}"


def screen(
    registers: Sequence[Register], samples: list[Sample], notes: list[str], size: tuple[int, int]
) -> str:
    """Returns text that redraws the terminal. If rows are short, only the busiest units show."""
    columns, rows = size
    lines = [*notes, _heading(samples)]
    all_loads = loads(registers, samples)
    room = rows - 1 - len(lines) - len(all_loads)
    counts = [len(_busiest(load)) for load in all_loads]
    most = max((n for n in range(33) if sum(min(n, count) for count in counts) <= room), default=0)
    for load, count in zip(all_loads, counts, strict=True):
        hidden = [f"{count - most} more busy"] if count > most else []
        lines.append(f"{_label(load.register):28} {', '.join(_remarks(load) + hidden)}".rstrip())
        for unit, percent in _busiest(load)[:most]:
            lines.append(f"  {unit:20} {percent:5.1f}% {'#' * round(percent * _BAR_WIDTH / 100)}")
    return "\x1b[H\x1b[J" + "\n".join(line[:columns] for line in lines[: max(rows - 1, 1)])


def _heading(samples: list[Sample]) -> str:
    start, end = samples[0].time / SECOND, samples[-1].time / SECOND
    return f"{counted(len(samples), 'sample')} from {start:.3f} to {end:.3f}"


def _label(register: Register) -> str:
    return register.title + "*" * register.is_steered


def _busiest(load: Load) -> list[tuple[str, float]]:
    busy = [(printable(unit), percent) for unit, percent in load.busy.items() if percent]
    return sorted(busy, key=lambda item: -item[1])


def _remarks(load: Load) -> list[str]:
    if not load.busy:
        return ["no reading: all zeros, so asleep or fused off"]
    idle = [] if any(load.busy.values()) else ["idle"]
    return idle + ([f"{counted(load.unread, 'sample')} of zeros left out"] if load.unread else [])
