"""Words a report's first screen: what happened, to what, through whom, and how sure that is."""

from collections.abc import Iterator
from datetime import datetime
from heapq import nsmallest
from operator import attrgetter

from ..detect.titles import DOUBT, crash_text, title_of
from ..linux import clock
from ..model import Row
from ..model.incident import (
    COMMIT_STALLED,
    COMMITS_FAILING,
    FLIP_LOST,
    JOB_STALLED,
    MODE_SET_REFUSED,
    OUT_OF_MEMORY,
    Kind,
    Manifest,
    ProcessRole,
)
from ..model.outcomes import State
from ..model.servers import DisplayServer, ServerState
from ..model.snapshot import SnapshotInfo
from ..model.system import Gpu
from ..store import leading
from ..store.boots import LAST_SEEN_SECONDS
from ..store.clocks import DRIFT
from ..store.incidents import Incident
from ..text import process_text
from ..units import SECOND, counted, format_seconds, format_size
from . import desktop, faults, limits, pressure, programs, recording, requests
from .activity_text import stuck_job_text
from .assemble import Boot, Report
from .json_keys import Moment
from .status import gpu_text, problem_rows
from .stored import Stored

MOST_OTHERS = 5
DUMPS_FILE = "dumps.tar.gz"
# The kernel's reason is among these, followed by a few on tidying up.
_MESSAGES_BEFORE_A_REFUSAL = 10
_PREFIXES = {Moment.PRESS: "when it was pressed, ", Moment.LAST_SEEN: "as last seen, "}

_DUMP_STATES = {True: "whole", False: "partial", None: "perhaps partial"}

_UNFINISHED = {COMMIT_STALLED: "commit", FLIP_LOST: "flip", JOB_STALLED: "job"}
_ROLES = {
    ProcessRole.COMMITTER: "made the commit, and may be waiting for another's work",
    ProcessRole.INFERRED: "inferred from the stuck job, as the kernel named no process",
    ProcessRole.SERVER: "the display server",
    ProcessRole.UNIT: "the unit that failed",
}


def report_title(report: Report) -> str:
    return _subject(report) + shortage_text(report)


def shortage_text(report: Report) -> str:
    """Gives the end of the title, if a lack of memory or a slow disk explains the freeze."""
    is_said = report.stored and report.stored.incident.manifest.kind == Kind.CRASH
    shortage = report.other_cause and pressure.SHORTAGES.get(report.other_cause)
    return f", while {shortage}" if shortage and not is_said else ""


def _subject(report: Report) -> str:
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
    yield "Incident", f"{incident.id}, {age_text(incident)} ago, signature {manifest.signature}"
    yield from event_rows(stored, boot)
    for dump in stored.dump_files:
        state = "damaged" if dump.name in stored.damage else _DUMP_STATES[dump.is_whole]
        command = export_command(incident)
        yield "Saved", f"{dump.dump_type}, {format_size(dump.size or 0)}, {state}: {command}"
    if not stored.dump_files and manifest.kind == Kind.HANG and not manifest.other_cause:
        yield "Saved", "no crash dump"
    yield from (("Seen", sentence) for sentence in recurrence)
    yield from desktop.complaint_rows(boot.complaints)
    yield from _trust_rows(boot)
    yield from (("Missing", missing) for missing in stored.missing)


def export_command(incident: Incident) -> str:
    return f"sudo flightrec export {incident.id} -o {DUMPS_FILE}"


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
    is_freeze = manifest.kind not in (Kind.CRASH, Kind.FAULT) and not manifest.is_glitch
    # An incident without snapshots was made in the next boot, of what had been saved before.
    moment = Moment.INCIDENT if stored.snapshots else _end_moment(stored)
    if info := stored.info:
        time = manifest.press.time if manifest.press and not stored.snapshots else info.time
        if is_freeze:
            yield from desktop.frame_rows(boot.views.get(moment), info, _PREFIXES.get(moment, ""))
        # The snapshot is a little later than the incident, from which the last frame is counted.
        then = manifest.monotonic_time if moment == Moment.INCIDENT else time
        yield from desktop.server_rows(stored.servers, then, _PREFIXES.get(moment, ""))
    yield from stored.evidence.headlines
    if manifest.kind.is_gpu_failure or manifest.kind == Kind.UNCLEAN:
        yield from limits.headline_rows(boot.limits)
    yield from _commit_rows(boot)
    is_killed = manifest.crash and manifest.crash.cause == OUT_OF_MEMORY
    if info and (is_killed or (is_freeze and manifest.kind != Kind.HANG)):
        yield from pressure.rows(
            stored.pressure, boot.oom_kills, max(time, manifest.monotonic_time)
        )
    if manifest.alive_until is not None:
        yield from _ending_rows(stored, boot, manifest.alive_until)


def _end_moment(stored: Stored) -> Moment:
    return Moment.PRESS if stored.press else Moment.LAST_SEEN


def _ending_rows(stored: Stored, boot: Boot, alive_until: int) -> Iterator[Row]:
    manifest, moment = stored.incident.manifest, _end_moment(stored)
    yield "Ending", _ending(manifest, alive_until)
    if manifest.press:
        yield "Ending", desktop.press_text(manifest.press, alive_until, "that")
    elif stored.checkpoints:
        info = stored.checkpoints[-1].snapshot.info
        text = f"the screen was last seen {info.time / SECOND:.0f} s after boot"
        if any(it.state == ServerState.DRAWING for it in info.servers or ()):
            text += (
                f", still moving; that is saved about every {LAST_SEEN_SECONDS} s, or less often"
            )
        yield "Ending", text
        if stored.snapshots:
            yield from desktop.frame_rows(boot.views.get(moment), info, _PREFIXES[moment])
            yield from desktop.server_rows(info.servers, info.time, _PREFIXES[moment])
    if not manifest.stuck_job:
        yield from _stuck_job_rows(boot, moment)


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
    it, manifest = boot.timeline, boot.manifest
    scope = requests.Scope(boot.moment, boot.source.servers, manifest)
    yield from requests.rows(it.failed_commits(), it.failure_totals(), it.requests(), scope)
    if manifest and manifest.failure.startswith((MODE_SET_REFUSED, COMMITS_FAILING)):
        own = [failure for failure in it.failed_commits() if failure["pid"] == manifest.pid]
        for failure in sorted(own, key=lambda failure: abs(failure["time"] - boot.moment))[:1]:
            messages = it.messages_before(failure, _MESSAGES_BEFORE_A_REFUSAL)
            yield from (("Before it", message.text) for message in messages)


def _finding_rows(stored: Stored) -> Iterator[Row]:
    yield from (("Waits on", text) for text in stored.evidence.waits_on)
    yield from (("Dump says", line) for dump in stored.dumps.values() for line in dump.headlines)


def _is_misdated(incident: Incident) -> bool:
    return abs(incident.began - incident.reading.wall) > DRIFT


def age_text(incident: Incident) -> str:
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
    yield from faults.rows(boot.faults, boot.moment)
    yield from _finding_rows(stored)
    if not manifest.other_cause:
        yield "Process", _process(manifest)
        yield from programs.headline_rows(boot.blamed)
    yield from _stuck_job_rows(boot, Moment.INCIDENT)
    if manifest.kind not in (Kind.REQUESTED, Kind.CRASH):
        yield "Outcome", outcome_text(manifest)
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
    shown = nsmallest(
        MOST_OTHERS, report.others, key=lambda other: not leading.is_real_failure(other.manifest)
    )
    for other in sorted(shown, key=attrgetter("began"), reverse=True):
        manifest = other.manifest
        label = "Led to" if lead and leading.led_to(lead, manifest) else "Also"
        what = title_of(manifest) + _with_crash(manifest)
        yield label, f"{other.id}, {age_text(other)} ago: {what}, {manifest.signature}"


def present_rows(boot: Boot, *, is_subject: bool) -> Iterator[Row]:
    if not (present := boot.present):
        return
    if (info := present.info) and info.status:
        yield from moment_rows(boot, is_subject=is_subject)
        if is_subject and not boot.stored:
            yield from _trust_rows(boot)
        elif present.is_live:
            yield from problem_rows(info.status)
    yield from (("Missing", missing) for missing in present.evidence.missing)


def moment_rows(boot: Boot, *, is_subject: bool) -> Iterator[Row]:
    """Says how things stand now, or stood at a shutdown, where the incident's rows do not.

    Of a boot that the report is not about, it gives only the signs of trouble.
    """
    present = boot.present
    assert present
    info, label = present.parts[0].snapshot.info, present.moment.title()
    when = _when(datetime.fromtimestamp(info.wall_time / SECOND).astimezone(), info.time)
    yield label, when if is_subject or present.is_live else f"of {boot.name}: {when}"
    if is_subject and not boot.stored:
        yield from ((label, text) for _, text in _recent_change_rows(info, info.time))
    moment, time, servers = present.moment, info.time, info.servers
    if press := present.press:
        yield "Shutdown", desktop.press_text(press, info.time, "it")
        moment, time, servers = Moment.PRESS, press.time, press.servers
    is_news = not boot.stored or _states(boot.stored.servers) != _states(servers)
    # A shutdown's own frames are the console's, and tell nothing.
    if is_news and is_subject and moment != Moment.SHUTDOWN:
        yield from desktop.frame_rows(boot.views.get(moment), info, _PREFIXES.get(moment, ""))
    if not (is_subject or press):
        servers = [it for it in servers or () if it.state.is_stuck] or None
    if is_news or press:
        yield from desktop.server_rows(servers, time, _PREFIXES.get(moment, ""))
    if is_news:
        yield from present.evidence.headlines
    yield from _stuck_job_rows(boot, moment)
    if not boot.stored and is_subject:
        yield from pressure.rows(present.pressure, boot.oom_kills, time)
    if not boot.stored:
        yield from faults.rows(boot.faults, time)
        yield from _commit_rows(boot)
        yield from desktop.complaint_rows(boot.complaints)


def _states(servers: list[DisplayServer] | None) -> object:
    return servers and [(server.pid, server.state) for server in servers]


def _trust_rows(boot: Boot) -> Iterator[Row]:
    if (info := boot.source.info) and info.status:
        yield from problem_rows(info.status)
    yield from (("Caveat", text) for text in recording.caveats(boot))


def _when(wall: datetime, monotonic: int) -> str:
    return f"{wall:%Y-%m-%d %H:%M:%S %z}, {monotonic / SECOND:.0f} s after boot"


def _process(manifest: Manifest) -> str:
    name = process_text(manifest.process, manifest.pid)
    if not name:
        return "not named by the kernel"
    named = "asked for this report" if manifest.kind == Kind.REQUESTED else "named by the kernel"
    how = _ROLES.get(manifest.process_role, named)
    return f"{name} ({how}{'; has exited' if manifest.has_process_exited else ''})"


def outcome_text(manifest: Manifest) -> str:
    if not manifest.outcome and (what := _UNFINISHED.get(manifest.failure)):
        return f"the {what} had not completed when this was saved"
    if not manifest.outcome and manifest.process_role == ProcessRole.SERVER:
        return "the screen was still frozen when this was saved"
    if not manifest.outcome:
        return "unknown: the kernel reported none"
    if manifest.seconds_to_outcome is None:
        return manifest.outcome
    text = f"{manifest.outcome} after {format_seconds(manifest.seconds_to_outcome)}"
    is_of_latest = manifest.count > 1 and manifest.outcome_state == State.RECOVERED
    return f"{text}, the last time" if is_of_latest else text
