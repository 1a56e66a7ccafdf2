"""Words a report's first screen: what happened, to what, through whom, and how sure that is."""

from collections.abc import Iterator
from datetime import datetime

from ..detect.titles import DOUBT, crash_text, title_of
from ..linux import clock
from ..model import Row
from ..model.incident import COMMIT_STALLED, Kind, Manifest, ProcessRole
from ..model.outcomes import State
from ..model.servers import DisplayServer
from ..model.snapshot import SnapshotInfo
from ..model.system import Gpu
from ..store import leading
from ..store.clocks import DRIFT
from ..store.incidents import Incident
from ..text import process_text
from ..units import SECOND, counted, format_seconds, format_size
from . import desktop, requests
from .activity_text import stuck_job_text
from .assemble import Boot, Report
from .sources import Moment, Source
from .status import gpu_text, loss_rows, problem_rows, setting_rows
from .stored import Stored

MOST_OTHERS = 5

_DUMP_STATES = {True: "whole", False: "partial", None: "perhaps partial"}

_ROLES = {
    ProcessRole.COMMITTER: "made the commit, and may be waiting for another's work",
    ProcessRole.INFERRED: "inferred from the stuck job, as the kernel named no process",
    ProcessRole.SERVER: "the display server",
    ProcessRole.UNIT: "the unit that failed",
}


def report_title(report: Report) -> str:
    if report.stored:
        return title(report.stored)
    present = report.boots[0].present
    if not present or present.is_live:
        return "no recent incident"
    if present.press:
        return f"an earlier boot, ended by {present.press.key.text} with no failure noticed"
    return "an earlier boot, in which no incident was noticed"


def title(stored: Stored) -> str:
    manifest = stored.incident.manifest
    device, driver = manifest.device, manifest.driver
    what, also = title_of(manifest), _with_crash(manifest)
    if not device:
        return (f"{what} ({driver})" if driver else what) + also
    gpus = stored.system.gpus if stored.system else []
    gpu = next((gpu for gpu in gpus if gpu.device == device), Gpu(device, driver))
    return f"{what} on {gpu_text(device, driver, gpu.card, gpu.pci_id)}{also}"


def _with_crash(manifest: Manifest) -> str:
    crash = manifest.crash
    return f", with a {crash_text(crash)}" if crash and manifest.kind != Kind.CRASH else ""


def incident_rows(stored: Stored, boot: Boot, recurrence: list[str]) -> Iterator[Row]:
    incident, manifest = stored.incident, stored.incident.manifest
    yield "Incident", f"{incident.id}, {_age(incident)} ago, signature {manifest.signature}"
    yield from event_rows(stored, boot)
    yield from (("Seen", sentence) for sentence in recurrence)
    yield from desktop.complaint_rows(boot.complaints)
    if stored.info:
        yield from _trust_rows(stored.info, boot, with_history=bool(stored.snapshots))
    if stored.checkpoints:
        last = stored.checkpoints[-1].snapshot.info.time / SECOND
        if manifest.press:
            yield "History", f"the whole ring was saved when {manifest.press.key.text} was pressed"
        yield "History", f"checkpoints have only the rare messages, until {last:.0f} s after boot"
    elif manifest.kind == Kind.UNCLEAN:
        yield "Missing", "debug messages: the boot ended before the first checkpoint"
    for missing in stored.missing:
        yield "Missing", missing
    for dump in stored.dump_files:
        state = "damaged" if dump.name in stored.damage else _DUMP_STATES[dump.is_whole]
        command = f"sudo flightrec export {incident.id} -o hang.tar.gz"
        yield "Saved", f"{dump.dump_type}, {format_size(dump.size or 0)}, {state}: {command}"
    if not stored.dump_files and manifest.kind == Kind.HANG:
        yield "Saved", "no crash dump"


def event_rows(stored: Stored, boot: Boot) -> Iterator[Row]:
    """Says what happened, without what a summary leaves to the attached report."""
    manifest = stored.incident.manifest
    yield "When", f"{_when(manifest.time, manifest.monotonic_time)}, kernel {manifest.kernel}"
    if _is_misdated(stored.incident):
        yield "When", "that date is by a wall clock that disagrees with today's; the age is not"
    if stored.info:
        yield from _recent_change_rows(stored.info, manifest.monotonic_time)
    yield "Signal", manifest.signal
    if manifest.kind == Kind.UNKNOWN:
        yield from _finding_rows(stored)
    elif manifest.kind != Kind.UNCLEAN:
        yield from _failure_rows(stored, boot)
    if stored.info:
        yield from desktop.server_rows(stored.servers, stored.info.time)
    yield from stored.evidence.headlines
    yield from _commit_rows(boot)
    if manifest.alive_until is not None:
        yield "Ending", _ending(manifest, manifest.alive_until)
        if manifest.press:
            yield "Ending", desktop.press_text(manifest.press, manifest.alive_until, "that")
        if not manifest.stuck_job:
            yield from _stuck_job_rows(boot, Moment.PRESS)


def _recent_change_rows(info: SnapshotInfo, moment: int) -> Iterator[Row]:
    # The daemon sees a resume only at its next tick.
    events = {"at most {} after the last resume": info.fell_asleep}
    events["{} after the last hotplug"] = info.hotplug
    spans = [
        words.format(format_seconds((moment - time) / SECOND))
        for words, time in events.items()
        if time and time <= moment
    ]
    if spans:
        yield "When", ", ".join(spans)


def _commit_rows(boot: Boot) -> Iterator[Row]:
    it = boot.timeline
    return requests.rows(it.failed_commits(), it.failure_totals(), it.requests(), boot.moment)


def _finding_rows(stored: Stored) -> Iterator[Row]:
    yield from (("Waits on", text) for text in stored.evidence.waits_on)
    yield from (("Dump says", line) for dump in stored.dumps.values() for line in dump.headlines)


def _is_misdated(incident: Incident) -> bool:
    return abs(incident.began - incident.reading.wall) > DRIFT


def _age(incident: Incident) -> str:
    age = format_seconds(incident.age.total_seconds())
    # Only the wall clock can tell for how long the machine was off.
    is_estimate = _is_misdated(incident) and incident.manifest.boot_id != clock.boot_id()
    return f"about {age}" if is_estimate else age


def _failure_rows(stored: Stored, boot: Boot) -> Iterator[Row]:
    manifest = stored.incident.manifest
    if more := manifest.signal_count - 1:
        yield "Signal", f"and {counted(more, 'later signal')}"
    if manifest.is_uncertain:
        yield "Doubt", DOUBT
    if (count := manifest.count) > 1:
        span = format_seconds((manifest.latest_signal_time - manifest.monotonic_time) / SECOND)
        is_cut = boot.timeline.end < manifest.latest_signal_time
        ending = "; the timeline ends before the last" if is_cut else ""
        yield "Count", f"{count:,} times in {span}{ending}"
    if repeats := manifest.repeats:
        yield "Count", f"{counted(repeats, 'more time')} since, which got no incident"
    yield from _finding_rows(stored)
    yield "Process", _process(manifest)
    yield from _stuck_job_rows(boot, Moment.INCIDENT)
    if manifest.kind not in (Kind.REQUESTED, Kind.CRASH):
        yield "Outcome", _outcome(manifest)
    if (crash := manifest.crash) and manifest.kind != Kind.CRASH:
        yield "Crash", f"the display server died too: {crash_text(crash)}, pid {crash.pid}"


def _stuck_job_rows(boot: Boot, moment: Moment) -> Iterator[Row]:
    if (view := boot.views.get(moment)) and (job := view["stuck_job"]):
        yield "Stuck job", stuck_job_text(job)


def _ending(manifest: Manifest, alive_until: int) -> str:
    text = "the boot ended without a shutdown, as after a lock-up or a power cut"
    if manifest.kind == Kind.UNCLEAN:
        return f"{text}; its last sign of life was {alive_until / SECOND:.0f} s after boot"
    later = format_seconds((alive_until - manifest.monotonic_time) / SECOND)
    return f"{text}; its last sign of life came {later} after this began"


def other_rows(report: Report) -> Iterator[Row]:
    """Gives a line to each of the other recent incidents, or to the few that matter most."""
    lead = report.stored and report.stored.incident.manifest
    shown = sorted(report.others, key=lambda other: not leading.is_real_failure(other.manifest))
    for other in (other for other in report.others if other in shown[:MOST_OTHERS]):
        manifest = other.manifest
        label = "Led to" if lead and leading.led_to(lead, manifest) else "Also"
        what = title_of(manifest) + _with_crash(manifest)
        yield label, f"{other.id}, {_age(other)} ago: {what}, {manifest.signature}"


def present_rows(present: Source, boot: Boot) -> Iterator[Row]:
    if (info := present.info) and info.status:
        yield from moment_rows(present, boot)
        if stored := boot.stored:
            # The incident's rows have said the rest.
            yield from problem_rows(info.status)
            status_then = stored.info and stored.info.status
            then = list(setting_rows(status_then)) if status_then else []
            now = setting_rows(info.status, with_history=False)
            yield from (row for row in now if row not in then)
        else:
            yield from _trust_rows(info, boot)
    yield from (("Missing", missing) for missing in present.evidence.missing)


def moment_rows(present: Source, boot: Boot) -> Iterator[Row]:
    """Says how things stand now, or stood at a shutdown, where the incident's rows do not."""
    info, label = present.parts[0].snapshot.info, present.moment.title()
    yield label, _when(datetime.fromtimestamp(info.wall_time / SECOND).astimezone(), info.time)
    if not boot.stored:
        yield from ((label, text) for _, text in _recent_change_rows(info, info.time))
    if press := present.press:
        yield "Shutdown", desktop.press_text(press, info.time, "it")
        yield from desktop.server_rows(press.servers, press.time, "when it was pressed, ")
    elif not boot.stored or _states(boot.stored.servers) != _states(info.servers):
        yield from desktop.server_rows(info.servers, info.time)
    yield from _stuck_job_rows(boot, present.moment)
    if not boot.stored:
        yield from _commit_rows(boot)
        yield from desktop.complaint_rows(boot.complaints)


def _states(servers: list[DisplayServer] | None) -> object:
    return servers and [(server.pid, server.state) for server in servers]


def _trust_rows(info: SnapshotInfo, boot: Boot, *, with_history: bool = True) -> Iterator[Row]:
    assert info.status
    yield from problem_rows(info.status)
    yield from setting_rows(info.status, with_history=with_history)
    yield from loss_rows(info.status, boot.timeline.torn)
    if not info.log_clock_is_exact:
        yield "Clock", "the kernel log's times are approximate, because perf events were refused"


def _when(wall: datetime, monotonic: int) -> str:
    return f"{wall:%Y-%m-%d %H:%M:%S %z}, {monotonic / SECOND:.0f} s after boot"


def _process(manifest: Manifest) -> str:
    name = process_text(manifest.process, manifest.pid)
    if not name:
        return "not named by the kernel"
    named = "asked for this report" if manifest.kind == Kind.REQUESTED else "named by the kernel"
    how = _ROLES.get(manifest.process_role, named)
    return f"{name} ({how}{'; has exited' if manifest.has_process_exited else ''})"


def _outcome(manifest: Manifest) -> str:
    if not manifest.outcome and manifest.failure == COMMIT_STALLED:
        return "the commit had not completed when this was saved"
    if not manifest.outcome and manifest.process_role == ProcessRole.SERVER:
        return "the screen was still frozen when this was saved"
    if not manifest.outcome:
        return "unknown: the kernel reported none"
    if manifest.seconds_to_outcome is None:
        return manifest.outcome
    text = f"{manifest.outcome} after {format_seconds(manifest.seconds_to_outcome)}"
    is_of_latest = manifest.count > 1 and manifest.outcome_state == State.RECOVERED
    return f"{text}, the last time" if is_of_latest else text
