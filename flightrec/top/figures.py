"""Computes a sample's statistics, and words them for both the live and the plain view."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..activity.frames import grouped, percentile
from ..activity.model import Owner
from ..units import SECOND, counted
from .sample import Batch, Flip, Memory, Sample

MILLISECOND = SECOND // 1000


class Percentiles(NamedTuple):
    p50: int
    p90: int
    p99: int
    max: int

    def __str__(self) -> str:
        return "  ".join(f"{name} {ms(ns)}" for name, ns in self._asdict().items()) + " ms"


class Screen(NamedTuple):
    crtc: str
    flips: list[Flip]
    fps: float
    intervals: Percentiles | None
    latencies: Percentiles | None

    @property
    def missed(self) -> str:
        count = sum(flip.missed_vblanks for flip in self.flips)
        about = "" if all(flip.is_counted for flip in self.flips) else "about "
        return about + counted(count, "missed vblank")


class Lane(NamedTuple):
    """A lane holds one client's batches on one ring."""

    owner: Owner
    batches: list[Batch]
    # From queued to ended.
    latencies: Percentiles | None


class Ring(NamedTuple):
    name: str
    lanes: list[Lane]
    # The unfinished jobs in words, or empty if there are none.
    backlog: str


class Engine(NamedTuple):
    name: str
    by_pmu: float | None
    # Busiest first.
    clients: list[tuple[Owner, float]]

    @property
    def summed(self) -> float | None:
        return sum(busy for _, busy in self.clients) if self.clients else None


def screens(sample: Sample) -> list[Screen]:
    return [
        Screen(
            crtc,
            flips,
            len(flips) * SECOND / max(sample.time - sample.since, 1),
            _percentiles(flip.interval for flip in flips),
            _percentiles(flip.latency for flip in flips),
        )
        for crtc, flips in sorted(grouped(sample.flips, lambda flip: flip.crtc).items())
    ]


def rings(sample: Sample) -> list[Ring]:
    """Groups the jobs by ring, in an order that stays the same from one sample to the next."""
    by_ring = grouped(sample.finished + sample.unfinished, lambda batch: batch.ring)
    return [
        Ring(name, _lanes(batches), _backlog(batches, sample.time))
        for name, batches in sorted(by_ring.items())
    ]


def engines(sample: Sample) -> list[Engine]:
    """Groups the loads by engine, busiest first."""
    found = []
    for name, loads in grouped(sample.loads or (), lambda load: load.engine).items():
        by_pmu = next((load.busy for load in loads if not load.owner), None)
        clients: dict[Owner, float] = defaultdict(float)
        for load in loads:
            if load.owner:
                clients[load.owner] += load.busy
        found.append(Engine(name, by_pmu, sorted(clients.items(), key=lambda pair: -pair[1])))
    return sorted(found, key=lambda e: (-max(e.by_pmu or 0, e.summed or 0), e.name))


def largest_first(sample: Sample) -> list[Memory]:
    return sorted(sample.memory, key=lambda m: -max(m.size, sum(m.regions.values())))


def remarks(sample: Sample) -> list[str]:
    counts = ", ".join(f"{count:,} {table}" for table, count in sample.dropped.items())
    return [f"dropped for lack of room: {counts}", *sample.notes] if counts else sample.notes


def why_no_load(sample: Sample) -> str:
    return "needs a second sample" if sample.loads is None else "none in fdinfo, and no PMU"


def ms(ns: int) -> str:
    value = ns / MILLISECOND
    return f"{value:.{2 if value < 1 else 1 if value < 100 else 0}f}"


def duration(ns: int) -> str:
    unit, name = (SECOND, "s") if ns >= SECOND else (MILLISECOND, "ms")
    return f"{round(max(ns, 0) / unit, 1):g} {name}"


def _lanes(batches: list[Batch]) -> list[Lane]:
    return [
        Lane(owner, own, _percentiles(batch.ended - batch.queued for batch in own if batch.ended))
        for owner, own in sorted(grouped(batches, lambda batch: batch.owner).items())
    ]


def _backlog(batches: list[Batch], now: int) -> str:
    unfinished = [batch for batch in batches if not batch.ended]
    if not unfinished:
        return ""
    oldest = min(unfinished, key=lambda batch: batch.queued)
    age = duration(now - oldest.queued)
    return f"{len(unfinished):,} unfinished, oldest {age} ({oldest.owner})"


def _percentiles(times: Iterable[int | None]) -> Percentiles | None:
    ordered = sorted(time for time in times if time is not None)
    return Percentiles(*(percentile(ordered, p) for p in (50, 90, 99, 100))) if ordered else None
