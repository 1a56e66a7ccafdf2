"""Takes samples in windows, and hands each over only once the GPU is free to sleep again."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...errors import FlightrecError
from ...units import SECOND
from . import hardware
from .device import Device
from .registers import Plan, Register

_ALL_ONES = 0xFFFFFFFF
# How long a signal may have to wait.
_LONGEST_NAP = SECOND // 20


class Schedule(NamedTuple):
    """In nanoseconds. Each period has one window: all of it, or a burst at its start."""

    interval: int
    period: int
    burst: int | None
    duration: int | None


class Sample(NamedTuple):
    # CLOCK_MONOTONIC nanoseconds.
    time: int
    # One for each of the plan's registers.
    values: tuple[int, ...]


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
    """`report` may block, as on a full pipe, without keeping the GPU awake."""
    offsets = [plan.sign_of_life, *(register.offset for register in plan.registers)]
    with hardware.mapped(device, max(offsets)) as dwords:
        start = time.monotonic_ns()
        end = start + schedule.duration if schedule.duration else math.inf
        while start < end:
            time.sleep(max(start - time.monotonic_ns(), 0) / SECOND)
            samples: list[Sample] = []
            until = end if schedule.burst else min(start + schedule.period, end)
            try:
                with hardware.awake(device):
                    due = _fill(samples, lambda: _sample(dwords, plan, device), schedule, until)
            finally:
                if samples:
                    report(samples)
            # After a stop or a blocked write, the periods that were missed are gone.
            start = max(start + schedule.period if schedule.burst else due, time.monotonic_ns())


def _fill(
    samples: list[Sample], take: Callable[[], Sample], schedule: Schedule, until: float
) -> int:
    """Returns when the next sample is due."""
    due = time.monotonic_ns()
    while len(samples) != schedule.burst and not hardware.is_signal_waiting():
        now = time.monotonic_ns()
        if samples and max(now, due) >= until:
            break
        if now < due:
            time.sleep(min(due - now, _LONGEST_NAP) / SECOND)
            continue
        samples.append(take())
        # Those that were missed are not made up for: a bunch would give one moment more weight.
        due += ((now - due) // schedule.interval + 1) * schedule.interval
    return due


def _sample(dwords: memoryview, plan: Plan, device: Device) -> Sample:
    sample = Sample(time.monotonic_ns(), tuple(dwords[r.offset // 4] for r in plan.registers))
    if sample.values[-1] == _ALL_ONES and dwords[plan.sign_of_life // 4] == _ALL_ONES:
        raise FlightrecError(
            f"{device.path.name} does not answer: its registers read as all ones",
            "It has lost power or left the bus. Run `flightrec dump` for a report.",
        )
    return sample
