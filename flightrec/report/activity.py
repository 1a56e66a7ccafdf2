"""Gives a report's jobs, frames and buffers, as the JSON in docs/reference/activity.md."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..activity import stored
from ..activity.frames import Pace, grouped, paces, percentile
from ..activity.model import Activity, Buffer, Frame, Job, Owner
from ..activity.stuck import is_unfinished, running_since, stuck_job
from ..model.evidence import Client
from ..model.incident import Manifest
from ..store.snapshots import Snapshot
from ..units import SECOND
from . import json_keys as keys

LAST_COMPLETED = 20


def _copies(snapshots: Iterable[Snapshot]) -> list[stored.Copy]:
    return [(s.data, s.info.activity) for s in snapshots if s.info.activity]


@dataclass(frozen=True)
class History:
    """Gives all the jobs and frames that one boot's snapshots hold."""

    snapshots: Sequence[Snapshot]

    @cached_property
    def _activity(self) -> Activity:
        copies = _copies(self.snapshots)
        return stored.read(copies) if copies else Activity(0)

    @property
    def until(self) -> float | None:
        return _seconds(self._activity.time or None)

    def jobs(self) -> Iterator[keys.Job]:
        return map(_job, self._activity.jobs)

    def frames(self) -> Iterator[keys.FrameKeys]:
        return map(_frame, paces(self._activity.frames))


def of_incident(
    snapshots: Sequence[Snapshot], manifest: Manifest, clients: list[Client]
) -> keys.View | None:
    """Shows things as they stood at the signal. A reset may have ended the jobs since."""
    time = manifest.lead_signal_time or manifest.monotonic_time
    count = next((n for n, s in enumerate(snapshots, 1) if s.info.time >= time), len(snapshots))
    if not count:
        return None
    activity = Activity(time)
    if copies := _copies(snapshots[:count]):
        activity = stored.read(copies)
        # The aftermath tells what became of them.
        later = {job.key: job for job in stored.read(_copies(snapshots)).jobs}
        activity.jobs = [later.get(job.key, job) for job in activity.jobs]
    stuck = next((job for job in activity.jobs if job.key == manifest.stuck_job), None)
    return _View(activity, time, snapshots[count - 1 :]).json(keys.Moment.INCIDENT, stuck, clients)


def of_present(
    snapshot: Snapshot, name: keys.Moment, clients: list[Client], time: int | None = None
) -> keys.View | None:
    """Shows things as they stood at the snapshot, or at that time before it."""
    copies = _copies([snapshot])
    activity = stored.read(copies) if copies else Activity(snapshot.info.time)
    moment = time or activity.time
    view = _View(activity, moment, [snapshot]).json(name, stuck_job(activity.jobs, moment), clients)
    if view and time:
        # Jobs and frames have a history, but a buffer is forgotten once it is freed.
        view["owners"] = None
    return view


class _View:
    """Shows the jobs, frames and buffers as they stood at one moment."""

    def __init__(self, activity: Activity, time: int, snapshots: Sequence[Snapshot]) -> None:
        self._activity, self._time, self._info = activity, time, snapshots[0].info
        self._exited = {who for _, index in _copies(snapshots) for who in index.get("exited", ())}

    def json(self, name: keys.Moment, stuck: Job | None, clients: list[Client]) -> keys.View | None:
        """Gives None for a snapshot of a release that recorded no activity."""
        activity, time, index = self._activity, self._time, self._info.activity
        if not (status := self._info.status and self._info.status.get("activity")):
            return None
        ended = [job for job in activity.jobs if job.ended and job.ended <= time]
        ended.sort(key=lambda job: job.ended or 0)
        ahead = [job for job in ended if stuck and _ran_ahead(job, stuck)]
        return {
            "of": name,
            "time": time / SECOND,
            "since": index["since"] / SECOND if index else None,
            "watching": status["watching"],
            "gaps": status["gaps"],
            "limits": status["limits"],
            "dropped": status["dropped"],
            "stuck_job": self._job(stuck) if stuck else None,
            "queues": list(self._queues()),
            "completed": [self._job(job) for job in ended[-LAST_COMPLETED:]],
            "before_stuck_job": [self._job(job) for job in ahead[-LAST_COMPLETED:]],
            "crtcs": list(_crtcs(frame for frame in activity.frames if frame.flipped <= time)),
            "owners": self._owners(),
            "clients": clients,
        }

    def _has_exited(self, owner: Owner | None) -> bool:
        return bool(owner and (owner.pid, owner.born) in self._exited)

    def _process(self, owner: Owner | None) -> keys.Process:
        return {**_process(owner), "exited": self._has_exited(owner)}

    def _job(self, job: Job) -> keys.TimedJob:
        since, until = running_since(job), min(job.ended or self._time, self._time)
        return {
            **_job(job),
            "exited": self._has_exited(job.owner),
            "age": (self._time - job.queued) / SECOND,
            "ran_for": (until - since) / SECOND if since and since <= until else None,
        }

    def _queues(self) -> Iterator[keys.Queue]:
        unfinished = (job for job in self._activity.jobs if is_unfinished(job, self._time))
        for (device, ring), jobs in grouped(unfinished, lambda j: (j.device, j.ring)).items():
            marked: list[keys.QueuedJob] = [{**self._job(j), "oldest": j is jobs[0]} for j in jobs]
            yield {"device": device, "ring": ring, "jobs": marked}

    def _owners(self) -> list[keys.Owner]:
        largest_first = sorted(self._activity.buffers, key=lambda buffer: -buffer.size)
        # A process keeps its buffers when it changes its name.
        groups = grouped(largest_first, lambda b: b.creator and (b.creator.pid, b.creator.born))
        owners: list[keys.Owner] = [
            {
                **self._process(max(buffers, key=lambda buffer: buffer.created or 0).creator),
                "bytes": sum(buffer.size for buffer in buffers),
                "buffers": list(map(self._buffer, buffers)),
            }
            for buffers in groups.values()
        ]
        return sorted(owners, key=lambda owner: -owner["bytes"])

    def _buffer(self, buffer: Buffer) -> keys.Buffer:
        user, used = buffer.last_user, (buffer.last_used or 0) / SECOND
        return {
            "card": None if buffer.card is None else f"card{buffer.card}",
            "bytes": buffer.size,
            "created": _seconds(buffer.created),
            "last_user": {**self._process(user), "use": buffer.last_use, "time": used}
            if user
            else None,
            "shared_with": list(map(self._process, buffer.shared_with)),
            "more_sharers": buffer.has_more_sharers,
            "foreign": buffer.is_foreign,
        }


def _ran_ahead(job: Job, of: Job) -> bool:
    is_earlier = (running_since(job) or math.inf) < (running_since(of) or 0)
    return is_earlier and (job.device, job.ring) == (of.device, of.ring)


def _crtcs(frames: Iterable[Frame]) -> Iterator[keys.Crtc]:
    by_crtc = grouped(paces(frames), lambda pace: (pace.frame.card, pace.frame.crtc))
    for (card, crtc), of_crtc in sorted(by_crtc.items()):
        intervals = [pace.interval for pace in of_crtc if pace.interval]
        last = of_crtc[-1].frame
        yield {
            "card": f"card{card}",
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


def _spread(times: list[int]) -> dict[str, float] | None:
    ordered = sorted(times)
    ranks = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
    return {name: percentile(ordered, p) / SECOND for name, p in ranks.items()} if times else None


def _job(job: Job) -> keys.Job:
    return {
        "device": job.device,
        "ring": job.ring,
        "context": job.context,
        "seqno": job.seqno,
        **_process(job.owner),
        "queued": job.queued / SECOND,
        "started": _seconds(job.started),
        "completed": _seconds(job.completed),
        "retired": _seconds(job.retired),
        "error": job.error,
    }


def _frame(pace: Pace) -> keys.FrameKeys:
    frame = pace.frame
    return {
        "card": f"card{frame.card}",
        "crtc": frame.crtc,
        **_process(frame.owner),
        "committed": _seconds(frame.committed),
        "flipped": frame.flipped / SECOND,
        "sequence": frame.sequence,
        "interval": _seconds(pace.interval),
        "missed_vblanks": pace.missed_vblanks,
    }


def _process(owner: Owner | None) -> keys.Process:
    return {"process": owner.name if owner else None, "pid": owner.pid if owner else None}


def _seconds(time: int | None) -> float | None:
    return None if time is None else time / SECOND
