"""A report's first screen: what happened, to what, through whom, and how sure that is."""

from collections.abc import Iterator
from datetime import datetime

from ..collect import system
from ..detect.titles import DOUBT, title_of
from ..model import Json
from ..store.clocks import DRIFT
from ..store.incidents import Incident
from ..store.snapshots import SnapshotInfo
from ..text import process_text
from ..units import SECOND, counted, format_seconds, format_size
from .activity_text import stuck_job_text
from .assemble import Boot, Present, Stored
from .status import Row, gpu_text, problem_rows, recording_rows

_DUMP_STATES = {True: "whole", False: "partial", None: "perhaps partial"}


def title(stored: Stored) -> str:
    manifest = stored.incident.manifest
    device, driver = manifest["device"], manifest["driver"]
    what = title_of(manifest)
    if not device:
        return f"{what} ({driver})" if driver else what
    known: Json = next(
        (gpu for gpu in stored.system.get("gpus", ()) if gpu["device"] == device), {}
    )
    return f"{what} on {gpu_text(known | {'device': device, 'driver': driver})}"


def incident_rows(stored: Stored, boot: Boot) -> Iterator[Row]:
    incident, manifest = stored.incident, stored.incident.manifest
    yield "Incident", f"{incident.id}, {_age(incident)} ago, signature {manifest['signature']}"
    yield "When", f"{_when(incident.time, manifest['monotonic_time'])}, kernel {manifest['kernel']}"
    if _is_misdated(incident):
        yield "When", "that date is by a wall clock that disagrees with today's; the age is not"
    yield "Signal", manifest["signal"]
    if not manifest["kind"]:
        yield from ((label, text) for label, text in stored.evidence.verdict)
    elif manifest["kind"] != "unclean":
        yield from _failure_rows(stored, boot)
    if "alive_until" in manifest:
        yield "Ending", _ending(manifest)
    if stored.info:
        rows = trust_rows(stored.info, boot)
        yield from (row for row in rows if stored.parts or row[0] != "History")
    if stored.checkpoints:
        last = stored.checkpoints[-1].snapshot.info.time / SECOND
        yield "History", f"checkpoints have only the rare messages, until {last:.0f} s after boot"
    elif manifest["kind"] == "unclean":
        yield "Missing", "debug messages: the boot ended before the first checkpoint"
    for missing in stored.missing:
        yield "Missing", missing
    dumps = incident.pieces("crash-dump")
    for dump in dumps:
        state = "damaged" if dump["name"] in stored.damage else _DUMP_STATES[dump["whole"]]
        command = f"sudo flightrec export {incident.id} -o hang.tar.gz"
        yield "Saved", f"{dump['type']}, {format_size(dump['bytes'])}, {state}: {command}"
    if not dumps and manifest["kind"] == "hang":
        yield "Saved", "no crash dump"


def _is_misdated(incident: Incident) -> bool:
    return abs(incident.began - incident.reading.wall) > DRIFT


def _age(incident: Incident) -> str:
    age = format_seconds(incident.age.total_seconds())
    # Only the wall clock can tell for how long the machine was off.
    is_estimate = _is_misdated(incident) and incident.manifest["boot_id"] != system.boot_id()
    return f"about {age}" if is_estimate else age


def _failure_rows(stored: Stored, boot: Boot) -> Iterator[Row]:
    manifest = stored.incident.manifest
    if more := manifest["signal_count"] - 1:
        yield "Signal", f"and {counted(more, 'later signal')}"
    if manifest.get("uncertain"):
        yield "Doubt", DOUBT
    if (count := manifest.get("count", 1)) > 1:
        span = format_seconds(
            (manifest["latest_signal_time"] - manifest["monotonic_time"]) / SECOND
        )
        yield "Count", f"{count:,} times in {span}; the timeline has the first"
    if repeats := manifest.get("repeats"):
        yield "Count", f"{counted(repeats, 'more time')} since, which got no incident"
    yield from ((label, text) for label, text in stored.evidence.verdict)
    yield "Process", _process(manifest)
    yield from _stuck_job_rows(boot, "incident")
    if manifest["kind"] != "requested":
        yield "Outcome", _outcome(manifest)


def _stuck_job_rows(boot: Boot, moment: str) -> Iterator[Row]:
    if job := boot.views.get(moment, {}).get("stuck_job"):
        yield "Stuck job", stuck_job_text(job)


def _ending(manifest: Json) -> str:
    text = "the boot ended without a shutdown, as after a lock-up or a power cut"
    if manifest["kind"] == "unclean":
        return f"{text}; the time above is its last sign of life"
    later = format_seconds((manifest["alive_until"] - manifest["monotonic_time"]) / SECOND)
    return f"{text}; its last sign of life came {later} after this began"


def present_rows(present: Present, boot: Boot, stored: Stored | None) -> Iterator[Row]:
    if present.part.snapshot.info.status:
        yield from _moment_rows(present, boot, stored)
    yield from (("Missing", missing) for missing in present.evidence.missing)


def _moment_rows(present: Present, boot: Boot, stored: Stored | None) -> Iterator[Row]:
    moment = present.part.snapshot.info
    now = datetime.fromtimestamp(moment.wall_time / SECOND).astimezone()
    yield "Now" if present.is_live else "Shutdown", _when(now, moment.time)
    yield from _stuck_job_rows(boot, "now" if present.is_live else "shutdown")
    if boot.has_incident:
        # The incident's rows have said the rest.
        yield from problem_rows(moment.status)
        then = list(recording_rows(stored.info.status)) if stored and stored.info else []
        changed = (row for row in recording_rows(moment.status) if row not in then)
        yield from (row for row in changed if row[0] in ("Backend", "Mask", "History"))
    else:
        yield from trust_rows(moment, boot)


def trust_rows(moment: SnapshotInfo, boot: Boot) -> Iterator[Row]:
    yield from problem_rows(moment.status)
    yield from recording_rows(moment.status, boot.timeline.torn)
    if left_out := boot.timeline.left_out:
        yield "Left out", f"{counted(left_out, 'older routine message')}, which --all shows"
    if not moment.log_clock_is_exact:
        yield "Clock", "the kernel log's times are approximate, because perf events were refused"


def _when(wall: datetime, monotonic: int) -> str:
    return f"{wall:%Y-%m-%d %H:%M:%S %z}, {monotonic / SECOND:.0f} s after boot"


def _process(manifest: Json) -> str:
    name = process_text(manifest["process"], manifest["pid"])
    if not name:
        return "not named by the kernel"
    how = "asked for this report" if manifest["kind"] == "requested" else "named by the kernel"
    if manifest.get("process_role") == "committer":
        how = "made the commit, and may be waiting for another's work"
    elif manifest.get("process_role") == "inferred":
        how = "inferred from the stuck job, as the kernel named no process"
    return f"{name} ({how}{'; has exited' if manifest['process_exited'] else ''})"


def _outcome(manifest: Json) -> str:
    if not manifest["outcome"] and manifest["signature"].endswith("/commit-stalled"):
        return "the commit had not completed when this was saved"
    if not manifest["outcome"]:
        return "unknown: the kernel reported none"
    if manifest["seconds_to_outcome"] is None:
        return str(manifest["outcome"])
    text = f"{manifest['outcome']} after {format_seconds(manifest['seconds_to_outcome'])}"
    is_of_latest = manifest.get("count", 1) > 1 and manifest.get("outcome_state") == "recovered"
    return f"{text}, the last time" if is_of_latest else text
