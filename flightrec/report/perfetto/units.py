"""Writes Perfetto counter tracks for the units, beside the daemon's record of the same time."""

from collections import Counter
from collections.abc import Sequence
from typing import BinaryIO

from ...intel.units.registers import Register
from ...intel.units.sampler import Load, Sample, load_of, loads
from ...units import SECOND
from ..json_keys import TracedReport
from .conversion import write_trace
from .writer import TraceWriter, Track

_STEERED = "One slice or subslice: whichever the driver chose."
_UNREAD = "Samples of all zeros, from a unit without power. At 100, the other tracks mean nothing."


class UnitsTrace(TraceWriter):
    def __init__(self, out: BinaryIO, device: str, registers: Sequence[Register]) -> None:
        # The report follows in the same file, and numbers its tracks from 1.
        super().__init__(out, first_uuid=1 << 32)
        self._out, self._registers, self._root = out, registers, Track(f"{device} units")
        self._levels: dict[Track, float] = {}
        self._values: dict[str, int] = {}
        self._span: tuple[int, int] | None = None

    @property
    def is_empty(self) -> bool:
        return self._span is None

    def add(self, samples: list[Sample], raw: bool) -> None:
        """Adds one point for the window, or with `raw` one for each sample."""
        self._span = self._span[0] if self._span else samples[0].time, samples[-1].time
        for load in () if raw else loads(self._registers, samples):
            self._add_load(samples[0].time, load, len(samples))
        for sample in samples if raw else ():
            for register, value in zip(self._registers, sample.values, strict=True):
                if self._values.get(register.title) != value:
                    self._values[register.title] = value
                    self._add_load(sample.time, load_of(register, Counter([value])), 1)

    def finish(self) -> None:
        """Repeats the last levels to show how long they held, as only changes are written."""
        if self._span:
            for track, level in self._levels.items():
                self.counter(track, self._span[1], level)

    def add_report(self, report: TracedReport) -> int:
        """Adds the report's jobs and frames from the sampled time, and counts them."""
        start, end = (time / SECOND for time in self._span or (0, 0))
        boot = report["boots"][-1]
        jobs = [
            job
            for job in boot["jobs"]
            if (job["queued"] or job["started"] or start) <= end
            and (job["completed"] or job["retired"] or end) >= start
        ]
        frames = [frame for frame in boot["frames"] if start <= frame["flipped"] <= end]
        timeline = [entry for entry in boot["timeline"] if start <= entry["time"] <= end]
        boot = boot | {"jobs": jobs, "frames": frames, "timeline": timeline}
        boot["recorded_until"] = boot["recorded_until"] or end
        write_trace(report | {"boots": [boot]}, self._out)
        return len(jobs) + len(frames)

    def _add_load(self, time: int, load: Load, samples: int) -> None:
        register = load.register
        group = Track(register.title, self._root, description=_STEERED * register.is_steered)
        levels = {Track(u, group, "%"): load.busy.get(u, 0) for u in register.units.values()}
        levels[Track("no reading", group, "%", description=_UNREAD)] = 100 * load.unread / samples
        for track, level in levels.items():
            if self._levels.get(track) != level:
                self._levels[track] = level
                self.counter(track, time, level)
