"""What a report says of jobs, frames and buffers, as the JSON that docs/activity.md lists."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ..activity import stored
from ..activity.frames import Pace, paces, percentile
from ..activity.model import Activity, Buffer, Frame, Job, Owner
from ..activity.stuck import is_unfinished, running_since, stuck_job
from ..model import Json
from ..store.snapshots import Snapshot
from ..units import SECOND

LAST_COMPLETED = 20

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


def _copies(snapshots: Iterable[Snapshot]) -> list[stored.Copy]:
    return [(s.data, s.info.activity) for s in snapshots if s.info.activity]


@dataclass(frozen=True)
class History:
    """All the jobs and frames that one boot's snapshots hold."""

    snapshots: Sequence[Snapshot]

    @cached_property
    def _activity(self) -> Activity:
        copies = _copies(self.snapshots)
        return stored.read(copies) if copies else Activity(0)

    @property
    def until(self) -> float | None:
        return _seconds(self._activity.time or None)

    def jobs(self) -> Iterator[Json]:
        return map(_job, self._activity.jobs)

    def frames(self) -> Iterator[Json]:
        return map(_frame, paces(self._activity.frames))


def of_incident(snapshots: Sequence[Snapshot], manifest: Json, clients: list[Json]) -> Json | None:
    """As things stood at the signal. A reset has often emptied the queue by the snapshot."""
    time = manifest.get("lead_signal_time") or manifest["monotonic_time"]
    count = next((n for n, s in enumerate(snapshots, 1) if s.info.time >= time), len(snapshots))
    if not count or "activity" not in snapshots[count - 1].info.status:
        return None
    activity = Activity(time)
    if copies := _copies(snapshots[:count]):
        activity = stored.read(copies)
        # The aftermath tells what became of them.
        later = {job.key: job for job in stored.read(_copies(snapshots)).jobs}
        activity.jobs = [later.get(job.key, job) for job in activity.jobs]
    stuck = next((j for j in activity.jobs if list(j.key) == manifest.get("stuck_job")), None)
    return _View(activity, time, snapshots[count - 1 :]).json("incident", stuck, clients)


def of_present(snapshot: Snapshot, name: str, clients: list[Json]) -> Json | None:
    if "activity" not in snapshot.info.status:
        return None
    copies = _copies([snapshot])
    activity = stored.read(copies) if copies else Activity(snapshot.info.time)
    view = _View(activity, activity.time, [snapshot])
    return view.json(name, stuck_job(activity.jobs, activity.time), clients)


class _View:
    def __init__(self, activity: Activity, time: int, snapshots: Sequence[Snapshot]) -> None:
        self._activity, self._time, self._info = activity, time, snapshots[0].info
        lists = (snapshot.info.activity.get("exited", ()) for snapshot in snapshots)
        self._exited = {(pid, born) for exited in lists for pid, born in exited}

    def json(self, name: str, stuck: Job | None, clients: list[Json]) -> Json:
        activity, time = self._activity, self._time
        ended = [job for job in activity.jobs if job.ended and job.ended <= time]
        ended.sort(key=lambda job: job.ended or 0)
        frames = [frame for frame in activity.frames if frame.flipped <= time]
        return {
            "of": name,
            "time": time / SECOND,
            "since": _seconds(self._info.activity.get("since")),
            **self._info.status["activity"],
            "stuck_job": stuck and self._job(stuck),
            "queues": list(self._queues()),
            "completed": [self._job(job) for job in ended[-LAST_COMPLETED:]],
            "crtcs": list(_crtcs(frames)),
            "owners": self._owners(),
            "clients": clients,
        }

    def _process(self, owner: Owner | None) -> Json:
        has_exited = bool(owner and (owner.pid, owner.born) in self._exited)
        return _process(owner) | {"exited": has_exited}

    def _job(self, job: Job) -> Json:
        since, until = running_since(job), min(job.ended or self._time, self._time)
        return _job(job) | {
            **self._process(job.owner),
            "age": (self._time - job.queued) / SECOND,
            "ran_for": (until - since) / SECOND if since and since <= until else None,
        }

    def _queues(self) -> Iterator[Json]:
        unfinished = (job for job in self._activity.jobs if is_unfinished(job, self._time))
        for (device, ring), jobs in _grouped(unfinished, lambda j: (j.device, j.ring)).items():
            marked = [self._job(job) | {"oldest": job is jobs[0]} for job in jobs]
            yield {"device": device, "ring": ring, "jobs": marked}

    def _owners(self) -> list[Json]:
        largest_first = sorted(self._activity.buffers, key=lambda buffer: -buffer.size)
        # A process keeps its buffers when it changes its name.
        groups = _grouped(largest_first, lambda b: b.creator and (b.creator.pid, b.creator.born))
        owners = [
            {
                **self._process(max(buffers, key=lambda buffer: buffer.created or 0).creator),
                "bytes": sum(buffer.size for buffer in buffers),
                "buffers": list(map(self._buffer, buffers)),
            }
            for buffers in groups.values()
        ]
        return sorted(owners, key=lambda owner: -owner["bytes"])

    def _buffer(self, buffer: Buffer) -> Json:
        use = {"use": buffer.last_use, "time": _seconds(buffer.last_used)}
        return {
            "card": _card(buffer.card),
            "bytes": buffer.size,
            "created": _seconds(buffer.created),
            "last_user": self._process(buffer.last_user) | use if buffer.last_user else None,
            "shared_with": list(map(self._process, buffer.shared_with)),
            "more_sharers": buffer.has_more_sharers,
            "foreign": buffer.is_foreign,
        }


def _crtcs(frames: Iterable[Frame]) -> Iterator[Json]:
    by_crtc = _grouped(paces(frames), lambda pace: (pace.frame.card, pace.frame.crtc))
    for (card, crtc), of_crtc in sorted(by_crtc.items()):
        intervals = [pace.interval for pace in of_crtc if pace.interval]
        last = of_crtc[-1].frame
        yield {
            "card": _card(card),
            "crtc": crtc,
            **_process(last.owner),
            "frames": len(of_crtc),
            "first_flip": of_crtc[0].frame.flipped / SECOND,
            "last_flip": last.flipped / SECOND,
            "refresh_rate": last.period and SECOND / last.period,
            "frame_rate": SECOND * len(intervals) / sum(intervals) if intervals else None,
            "interval": _spread(intervals),
            "commit_to_flip": _spread([pace.latency for pace in of_crtc if pace.latency]),
            "missed_vblanks": sum(pace.missed_vblanks for pace in of_crtc),
            "vblanks_counted": any(pace.is_counted for pace in of_crtc),
        }


def _spread(times: list[int]) -> Json | None:
    ordered = sorted(times)
    ranks = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
    return {name: percentile(ordered, p) / SECOND for name, p in ranks.items()} if times else None


def _job(job: Job) -> Json:
    stages = ("queued", "started", "completed", "retired")
    return {
        **{key: getattr(job, key) for key in ("device", "ring", "context", "seqno")},
        **_process(job.owner),
        **{stage: _seconds(getattr(job, stage)) for stage in stages},
        "error": job.error,
    }


def _frame(pace: Pace) -> Json:
    frame = pace.frame
    return {
        "card": _card(frame.card),
        "crtc": frame.crtc,
        **_process(frame.owner),
        "committed": _seconds(frame.committed),
        "flipped": frame.flipped / SECOND,
        "sequence": frame.sequence,
        "interval": _seconds(pace.interval),
        "missed_vblanks": pace.missed_vblanks,
    }


def _process(owner: Owner | None) -> Json:
    return {"process": owner.name if owner else None, "pid": owner.pid if owner else None}


def _card(minor: int | None) -> str | None:
    return None if minor is None else f"card{minor}"


def _seconds(time: int | None) -> float | None:
    return None if time is None else time / SECOND


def _grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
