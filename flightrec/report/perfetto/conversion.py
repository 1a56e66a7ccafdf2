"""Converts a JSON report to a trace, with tracks for the timeline, rings, CRTCs and clients."""

import errno
from collections.abc import Mapping
from typing import BinaryIO, cast

from ...activity.model import Owner
from ...units import SECOND, counted
from ..json_keys import FrameKeys, Job, Process, TimelineEntry, TracedReport
from .writer import Slice, TraceWriter, Track

_TIMELINE = Track("timeline")
# A driver calls a job hung after up to ten seconds, and its start should be in view.
_SECONDS_BEFORE, _SECONDS_AFTER = 12, 3


def write_trace(report: TracedReport, out: BinaryIO) -> None:
    # Each boot has a clock of its own, so a trace can hold only one.
    boot, writer = report["boots"][-1], TraceWriter(out)
    until = boot["recorded_until"] or 0

    firsts = [entry["time"] for entry in boot["timeline"][:1]]
    incident = report["incident"]
    missing = [f"missing: {what}" for what in (incident["missing"] if incident else ())]
    left_out = [
        f"left out by redaction: {counted(count, 'log line')} ({subsystem})"
        for subsystem, count in boot["left_out"].items()
    ]
    for text in (report["notice"], *report["notes"], *missing, *left_out):
        writer.instant(Track("notes", _TIMELINE), _ns(min(firsts, default=until)), text)
    if moment := incident["seconds_after_boot"] if incident else until:
        writer.open_on(_ns(moment - _SECONDS_BEFORE), _ns(moment + _SECONDS_AFTER))
    _write_timeline(writer, boot["timeline"], report["notice"])
    _write_jobs(writer, boot["jobs"], _ns(until))
    for frame in boot["frames"]:
        _write_frame(writer, frame)


def _write_timeline(writer: TraceWriter, entries: list[TimelineEntry], notice: str) -> None:
    tracks = {
        source: Track(source, _TIMELINE, description=notice if source == "ring" else None)
        for source in {entry["source"] for entry in entries}
    }
    # None goes on a client's track: the pid of a ring message may be a bystander's.
    for entry in entries:
        annotations = _picked(entry, "pid", "process", "level")
        writer.instant(tracks[entry["source"]], _ns(entry["time"]), entry["text"], annotations)


def _write_jobs(writer: TraceWriter, jobs: list[Job], until: int) -> None:
    show_starts = {(job["device"], job["ring"]) for job in jobs if job["started"] is not None}
    for job in jobs:
        device, ring = job["device"], job["ring"]
        span = _job_slice(job, until, ring_shows_starts=(device, ring) in show_starts)
        writer.slice(Track(ring, Track(device)), span)
        if client := _client(job):
            writer.slice(Track(f"{device} {ring}", client), span)


def _job_slice(job: Job, until: int, *, ring_shows_starts: bool) -> Slice:
    queued, started, completed, retired = (
        None if time is None else _ns(time)
        for time in (job["queued"], job["started"], job["completed"], job["retired"])
    )
    is_unfinished = completed is None and retired is None
    start = queued or started or completed or retired or until
    # Stages are timed on different CPUs, and can come out of order.
    end = max(start, completed or retired or max(until, started or 0))
    parts = []
    if started is not None:
        started = min(max(start, started), end)
        parts = [Slice("waiting", start, started), Slice("running", started, end)]
    elif ring_shows_starts and completed is None:
        parts = [Slice("waiting", start, end)]
    annotations = {
        **_picked(job, "seqno", "context", "process", "pid"),
        "error": errno.errorcode.get(job["error"], job["error"]) or None,
        "retired_ns": retired,
        "unfinished": is_unfinished or None,
    }
    name = _owner(job) + (" (unfinished)" if is_unfinished else "")
    return Slice(name, start, end, annotations, parts)


def _write_frame(writer: TraceWriter, frame: FrameKeys) -> None:
    crtc, flipped = Track(f"{frame['card']} CRTC {frame['crtc']}"), _ns(frame["flipped"])
    annotations = _picked(frame, "sequence", "missed_vblanks", "process", "pid")
    if frame["committed"] is None:
        writer.instant(Track("flips", crtc), flipped, "flip", annotations)
    else:
        span = Slice(_owner(frame), min(_ns(frame["committed"]), flipped), flipped, annotations)
        writer.slice(Track("commit to flip", crtc), span)
        if client := _client(frame):
            writer.slice(Track(crtc.name, client), span)
    if frame["interval"] is not None:
        writer.counter(Track("frame interval", crtc, unit="ms"), flipped, frame["interval"] * 1000)
    writer.counter(Track("missed vblanks", crtc, unit="vblanks"), flipped, frame["missed_vblanks"])


def _picked(fields: Mapping[str, object], *keys: str) -> dict[str, str | int | None]:
    return {key: cast(str | int | None, fields.get(key)) for key in keys}


def _client(work: Process) -> Track | None:
    """Gives the owner's track. The driver has none, as Perfetto takes pid 0 for the idle task."""
    return Track(work["process"] or "", pid=work["pid"]) if work["pid"] else None


def _owner(work: Process) -> str:
    return "unknown" if work["pid"] is None else str(Owner(work["pid"], work["process"] or ""))


def _ns(seconds: float) -> int:
    return round(seconds * SECOND)
