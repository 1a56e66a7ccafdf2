"""Takes samples in windows, and hands each over only once the GPU is free to sleep again."""

import math
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from ...errors import FlightrecError
from ...units import SECOND
from . import hardware, watchdog
from .device import Device
from .registers import Plan, Register

_ALL_ONES = 0xFFFFFFFF
# How long a signal may have to wait. It is no multiple of a usual frame time, so that the pause
# for handing a chunk over does not hide the same moment of every frame.
_CHUNK_NS = 47 * SECOND // 1000


class Schedule(NamedTuple):
    """Says when to sample, in nanoseconds. A period's window is all of it, or an opening burst."""

    interval: int
    period: int
    burst: int | None
    duration: int | None


class Sample(NamedTuple):
    # CLOCK_MONOTONIC nanoseconds.
    time: int
    # One for each of the plan's registers.
    values: tuple[int, ...]


class _Chunk(NamedTuple):
    samples: list[Sample]
    # When the next sample is due.
    due: int


class Load(NamedTuple):
    register: Register
    # How many samples were all zeros. That is a unit without power, not every unit busy.
    unread: int
    # Each unit's percentage of the other samples. Empty if there are none.
    busy: dict[str, float]


def loads(registers: Sequence[Register], samples: Sequence[Sample]) -> list[Load]:
    return [
        load_of(register, Counter(sample.values[index] for sample in samples))
        for index, register in enumerate(registers)
    ]


def load_of(register: Register, counts: Counter[int]) -> Load:
    read = counts.total() - counts[0]
    busy = {
        unit: 100 * sum(n for value, n in counts.items() if value and not value >> bit & 1) / read
        for bit, unit in (register.units.items() if read else ())
    }
    return Load(register, counts[0], busy)


def run(
    device: Device, plan: Plan, schedule: Schedule, report: Callable[[list[Sample]], None]
) -> None:
    """Samples, and gives each window to `report`, which may block without keeping the GPU awake."""
    offsets = [plan.ring_tail, *(register.offset for register in plan.registers)]
    with (
        hardware.mapped(device, max(offsets)) as dwords,
        # The child that holds forcewake also reads, so that no register is ever read without it.
        watchdog.guarded(partial(_window, dwords, plan, device, schedule)) as window,
    ):
        start = time.monotonic_ns()
        end = start + schedule.duration if schedule.duration else math.inf
        while start < end:
            time.sleep(max(start - time.monotonic_ns(), 0) / SECOND)
            samples: list[Sample] = []
            until = end if schedule.burst else min(start + schedule.period, end)
            following = start + schedule.period
            try:
                with hardware.signals_deferred(), closing(window(until)) as chunks:
                    for chunk in chunks:
                        samples += chunk.samples
                        start = following if schedule.burst else chunk.due
                        if hardware.is_signal_waiting():
                            break
            finally:
                if samples:
                    report(samples)
            # After a stop or a blocked write, the periods that were missed are gone.
            start = max(start, time.monotonic_ns())


def _window(
    dwords: memoryview, plan: Plan, device: Device, schedule: Schedule, until: float
) -> Generator[_Chunk, None, None]:
    samples: list[Sample] = []
    taken = 0
    with hardware.awake(device):
        due = handed_over = time.monotonic_ns()
        while taken != schedule.burst:
            now = time.monotonic_ns()
            if taken and max(now, due) >= until:
                break
            if taken and now >= handed_over + _CHUNK_NS:
                yield _Chunk(samples, due)
                samples, handed_over = [], time.monotonic_ns()
            elif now < due:
                time.sleep((min(due, handed_over + _CHUNK_NS) - now) / SECOND)
            else:
                try:
                    samples.append(_sample(dwords, plan, device))
                except FlightrecError:
                    yield _Chunk(samples, due)
                    raise
                taken += 1
                # Missed ones are not made up for: a bunch would give one moment more weight.
                due += ((now - due) // schedule.interval + 1) * schedule.interval
    yield _Chunk(samples, due)


def _sample(dwords: memoryview, plan: Plan, device: Device) -> Sample:
    sample = Sample(time.monotonic_ns(), tuple(dwords[r.offset // 4] for r in plan.registers))
    if sample.values[-1] == _ALL_ONES and dwords[plan.ring_tail // 4] == _ALL_ONES:
        raise FlightrecError(
            f"{device.path.name} does not answer: its registers read as all ones",
            "It has lost power or left the bus. Run `flightrec dump` for a report.",
        )
    return sample
