"""Types the JSON that a report has for jobs, frames, buffers and timelines. Times are seconds."""

from enum import StrEnum
from typing import NotRequired, TypedDict

from ..model.evidence import Client


class Moment(StrEnum):
    """Names a moment of a boot that a report shows, as the JSON does."""

    INCIDENT = "incident"
    PRESS = "press"
    # The last checkpoint of a boot that ended without a shutdown.
    LAST_SEEN = "last-seen"
    SHUTDOWN = "shutdown"
    NOW = "now"


class Process(TypedDict):
    # Both are None if it is older than the recording.
    process: str | None
    pid: int | None
    exited: NotRequired[bool]


class Job(Process):
    device: str
    ring: str
    context: int
    seqno: int
    queued: float
    started: float | None
    completed: float | None
    retired: float | None
    error: int


class TimedJob(Job):
    """Describes a job as it stood at one moment."""

    age: float
    ran_for: float | None


class QueuedJob(TimedJob):
    oldest: bool


class Queue(TypedDict):
    device: str
    ring: str
    jobs: list[QueuedJob]


class FrameKeys(Process):
    card: str
    crtc: int
    committed: float | None
    flipped: float
    sequence: int | None
    interval: float | None
    missed_vblanks: int


class Crtc(Process):
    card: str
    crtc: int
    frames: int
    first_flip: float
    last_flip: float
    refresh_rate: float | None
    frame_rate: float | None
    # By percentile.
    interval: dict[str, float] | None
    commit_to_flip: dict[str, float] | None
    missed_vblanks: int
    vblanks_counted: bool


class LastUser(Process):
    use: str | None
    time: float


class Buffer(TypedDict):
    card: str | None
    bytes: int
    created: float | None
    last_user: LastUser | None
    shared_with: list[Process]
    more_sharers: bool
    foreign: bool


class Owner(Process):
    bytes: int
    buffers: list[Buffer]


class View(TypedDict):
    """Describes the jobs, frames and buffers as they stood at one moment."""

    of: Moment
    time: float
    since: float | None
    watching: list[str]
    gaps: list[str]
    limits: list[str]
    dropped: dict[str, int | None]
    stuck_job: TimedJob | None
    queues: list[Queue]
    completed: list[TimedJob]
    # The last that ended on the stuck job's ring before it.
    before_stuck_job: list[TimedJob]
    crtcs: list[Crtc]
    # This is None where only a later moment's buffers were saved.
    owners: list[Owner] | None
    clients: list[Client]


class TimelineEntry(TypedDict):
    time: float
    source: str
    text: str
    pid: NotRequired[int]
    process: NotRequired[str]
    level: NotRequired[str]


class TracedBoot(TypedDict):
    timeline: list[TimelineEntry]
    jobs: list[Job]
    frames: list[FrameKeys]
    recorded_until: float | None
    left_out: dict[str, int]


class TracedIncident(TypedDict):
    seconds_after_boot: float
    missing: list[str]


class TracedReport(TypedDict):
    """Types as much of a report as a Perfetto trace is made from."""

    notice: str
    notes: list[str]
    incident: TracedIncident | None
    boots: list[TracedBoot]
