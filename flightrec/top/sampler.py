"""Samples for `flightrec top` as the daemon's child, until standard output closes.

Its argument is JSON: "tables" (a list of descriptors), "interval", "redact" and "notes".
"""

import json
import select
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache

from ..activity.frames import pace_of
from ..activity.live import Live
from ..activity.model import Activity, Buffer, Frame, Job, Owner
from ..activity.pmu import EngineLoad, EngineMeter
from ..collect import fdinfo, system
from ..model.evidence import Client
from ..redact import Redact, Redactor, unredacted
from .sample import HISTORY_NS, Batch, Flip, Load, Memory, Sample, encode


class Sampler:
    """Makes a sample of each reading."""

    def __init__(self, redact: Redact) -> None:
        self._redact = lru_cache(1024)(redact)
        self._last_frames: dict[tuple[int, int], Frame] = {}
        self._last_time: int | None = None
        self._last_clients: list[Client] = []

    def sample(
        self,
        activity: Activity,
        clients: list[Client],
        engines: list[EngineLoad],
        notes: Iterable[str],
    ) -> Sample:
        """Makes a sample of the activity, with `clients` from fdinfo and `engines` from the PMU."""
        before, now = self._last_time, activity.time
        batches = [self._batch(job) for job in activity.jobs]
        sample = Sample(
            since=now - HISTORY_NS if before is None else before,
            time=now,
            flips=list(self._flips(activity.frames)),
            finished=[batch for batch in batches if batch.ended],
            unfinished=[batch for batch in batches if not batch.ended],
            loads=None if before is None else list(self._loads(clients, engines, now - before)),
            memory=self._memory(activity.buffers, clients),
            notes=[self._redact(note) for note in dict.fromkeys(notes)],
            dropped={table: count for table, count in activity.dropped.items() if count},
        )
        self._last_time, self._last_clients = now, clients
        return sample.last(HISTORY_NS) if before is None else sample

    def _flips(self, frames: Iterable[Frame]) -> Iterator[Flip]:
        for frame in frames:
            pace = pace_of(frame, self._last_frames.get((frame.card, frame.crtc)))
            self._last_frames[frame.card, frame.crtc] = frame
            crtc = f"card{frame.card} crtc {frame.crtc}"
            yield Flip(
                crtc,
                frame.flipped,
                pace.latency,
                pace.interval,
                pace.missed_vblanks,
                pace.is_counted,
            )

    def _batch(self, job: Job) -> Batch:
        owner = job.owner._replace(name=self._redact(job.owner.name))
        ring = self._redact(f"{job.ring} on {job.device}")
        return Batch(owner, ring, job.queued, job.started, job.ended, bool(job.error))

    def _loads(
        self, clients: list[Client], engines: list[EngineLoad], elapsed: int
    ) -> Iterator[Load]:
        for device, engine, busy in engines:
            yield Load(None, self._redact(f"{engine} on {device}"), busy)
        for name, pid, device, engine, busy in fdinfo.loads(self._last_clients, clients, elapsed):
            yield Load(self._process(pid, name), self._redact(f"{engine} on {device}"), busy)

    def _memory(self, buffers: Iterable[Buffer], clients: list[Client]) -> list[Memory]:
        sizes: dict[Owner | None, list[int]] = defaultdict(list)
        for buffer in buffers:
            sizes[buffer.creator].append(buffer.size)
        # fdinfo does not say when a process was born, so a pid and a name must do.
        created: dict[Owner | None, list[int]] = defaultdict(list)
        for creator, its_sizes in sizes.items():
            created[creator and self._process(creator.pid, creator.name)] += its_sizes
        regions: dict[Owner | None, Counter[str]] = defaultdict(Counter)
        for client in clients:
            for region, figures in client["memory"].items():
                if size := figures.get("resident", figures.get("total")):
                    regions[self._process(client["pid"], client["process"])][region] += size
        return [
            Memory(owner, len(created[owner]), sum(created[owner]), dict(regions[owner]))
            for owner in {**created, **regions}
        ]

    def _process(self, pid: int, name: str) -> Owner:
        return Owner(pid, self._redact(name))


def main(tables: list[int], interval: float, redact: bool, notes: list[str]) -> None:
    live = Live(*tables) if tables else None
    sampler = Sampler(Redactor([system.identity()]) if redact else unredacted)
    # With no events asked for, this tells only that the reader has gone.
    hang_up = select.poll()
    hang_up.register(sys.stdout, 0)
    with (
        closing(EngineMeter()) as meter,
        suppress(BrokenPipeError),
        open(sys.stdout.fileno(), "wb", closefd=False) as out,
    ):
        while True:
            began = time.monotonic()
            activity = live.read() if live else Activity(time.monotonic_ns())
            clients, missing = fdinfo.scan()
            engines = meter.sample()
            all_notes = (*notes, *missing, *meter.notes)
            out.write(encode(sampler.sample(activity, clients, engines, all_notes)))
            out.flush()
            # A machine too slow for the interval still gets a rest.
            if hang_up.poll(1000 * max(began + interval - time.monotonic(), interval / 2)):
                return


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
