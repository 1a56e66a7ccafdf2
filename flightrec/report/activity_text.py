"""Words a view from activity.py."""

import errno
import textwrap
from collections.abc import Iterable, Iterator

from ..model.evidence import Client, EngineUse
from ..text import aligned, printable
from ..units import counted, format_seconds, format_size
from .json_keys import Buffer, Job, Moment, Owner, Process, TimedJob, View
from .status import dropped_text

# JSON has them all, and so has --all.
_MOST_JOBS_OF_A_RING, _MOST_BUFFERS_OF_AN_OWNER = 20, 8


def lines(view: View, *, everything: bool, since: View | None = None) -> Iterator[str]:
    """Words a view, or only those of its parts that have changed `since` an earlier one."""
    parts = _parts(view, everything)
    if since:
        then = {title: identity for title, (identity, _) in _parts(since, everything).items()}
        parts = {title: part for title, part in parts.items() if part[0] != then.get(title)}
    notes = [note for note in _notes(view) if not since or note not in _notes(since)]
    if not parts and not notes:
        return
    for note in notes:
        yield from textwrap.wrap(f"Note: {printable(note)}.", 98, subsequent_indent=" " * 6)
    yield f"As of {view['time']:.6f} s after boot{', where it has changed' if since else ''}."
    if view["since"] and not since:
        yield f"Owners have been recorded since {view['since']:.0f} s after boot."
    for title, (_, content) in parts.items():
        yield from _block(title, content)


def _notes(view: View) -> list[str]:
    return list(filter(None, (*view["gaps"], *view["limits"], dropped_text(view["dropped"]))))


def _parts(view: View, everything: bool) -> dict[str, tuple[object, Iterable[str]]]:
    """Gives each part's lines, after what tells it from another apart from the passing of time."""
    parts: dict[str, tuple[object, Iterable[str]]] = {}
    if view["since"]:
        unfinished = [_fence(job) for queue in view["queues"] for job in queue["jobs"]]
        ended = {"Last completed jobs": view["completed"]}
        if any(job not in view["completed"] for job in view["before_stuck_job"]):
            ended["Before the stuck job, on its ring"] = view["before_stuck_job"]
        parts = {
            "Unfinished jobs": (unfinished, _queues(view, everything)),
            **{title: (list(map(_fence, jobs)), _completed(jobs)) for title, jobs in ended.items()},
            "Frames": ([crtc["last_flip"] for crtc in view["crtcs"]], _crtcs(view)),
        }
        if view["of"] == Moment.LAST_SEEN:
            # A checkpoint has only this and each CRTC's last frame, which the verdict gives.
            return {"Unfinished jobs": parts["Unfinished jobs"]}
        if (owners := view["owners"]) is not None:
            sizes = [(owner["pid"], owner["bytes"]) for owner in owners]
            parts["Buffers, by creator"] = sizes, _owners(owners, view["time"], everything)
    # Clients are read only for an incident and on request.
    if view["of"] in (Moment.INCIDENT, Moment.NOW):
        clients = view["clients"]
        memory = [(c["pid"], c["client_id"], c["memory"]) for c in clients]
        parts["Clients, as their drivers count (fdinfo)"] = memory, _clients(clients)
    return parts


def stuck_job_text(job: TimedJob) -> str:
    ran = format_seconds(job["ran_for"] or 0)
    where = f"{job['ring']} of {job['device']}, fence {_fence(job)}"
    return f"{_who(job)}, inferred from its job on {where}: running for {ran}"


def _block(title: str, content: Iterable[str]) -> Iterator[str]:
    yield from ("", title)
    yield from (f"  {line}" for line in list(content) or ["none"])


def _queues(view: View, everything: bool) -> Iterator[str]:
    for queue in view["queues"]:
        jobs = queue["jobs"]
        shown = jobs if everything else jobs[:_MOST_JOBS_OF_A_RING]
        yield printable(f"{queue['ring']} of {queue['device']}: {counted(len(jobs), 'job')}")
        rows = [("", "FENCE", "AGE", "OWNER", "STATE")]
        for job in shown:
            mark, age = "oldest >" if job["oldest"] else "", _span(job["age"])
            rows.append((mark, _fence(job), age, _who(job), _state(job, view["time"])))
        yield from (f"  {line}" for line in aligned(rows, range(1, 3)))
        if more := len(jobs) - len(shown):
            yield f"  and {more:,} more, which --all shows"


def _state(job: TimedJob, time: float) -> str:
    state = "waiting to start"
    if job["ran_for"] is not None:
        state = f"{'running' if job['started'] else 'with the host'} for {_span(job['ran_for'])}"
    if ended := job["completed"] or job["retired"]:
        state += f"; {_result(job) or 'completed'} {_span(ended - time)} later"
    return state


def _result(job: Job) -> str:
    if job["error"]:
        return f"failed with {errno.errorcode.get(job['error'], job['error'])}"
    return "" if job["completed"] else "dropped"


def _completed(jobs: list[TimedJob]) -> Iterator[str]:
    def after_queueing(job: Job) -> Iterator[str]:
        stages = job["started"], job["completed"], job["retired"]
        return (f"+{_span(time - job['queued'])}" if time else "-" for time in stages)

    rows = [
        (
            *(job["device"], job["ring"], _fence(job), f"{job['queued']:.6f}"),
            *after_queueing(job),
            "; ".join(filter(None, (_who(job), _result(job)))),
        )
        for job in jobs
    ]
    heading = ("DEVICE", "RING", "FENCE", "QUEUED", "STARTED", "COMPLETED", "RETIRED", "OWNER")
    return aligned([heading, *rows], range(2, 7)) if rows else iter(())


def _crtcs(view: View) -> Iterator[str]:
    for crtc in view["crtcs"]:
        span = format_seconds(crtc["last_flip"] - crtc["first_flip"])
        committer = f", from {printable(_who(crtc))}" if crtc["pid"] is not None else ""
        yield (
            f"{crtc['card']} CRTC {crtc['crtc']}: {counted(crtc['frames'], 'frame')} in {span}; "
            f"the last {_span(view['time'] - crtc['last_flip'])} ago{committer}"
        )
        rows = []
        if crtc["frame_rate"]:
            mode = f", on a mode of {crtc['refresh_rate']:.2f} Hz" if crtc["refresh_rate"] else ""
            rows.append(("rate", f"{crtc['frame_rate']:.2f} a second between pauses{mode}"))
        for label, spread in (
            ("interval", crtc["interval"]),
            ("commit to flip", crtc["commit_to_flip"]),
        ):
            if spread:
                rows.append((label, ", ".join(f"{p} {_span(t)}" for p, t in spread.items())))
        missed = f"{crtc['missed_vblanks']:,}"
        if not crtc["vblanks_counted"]:
            missed = f"about {missed}, by the mode: the flips bear no count of vblanks"
        yield from (f"  {line}" for line in aligned([*rows, ("missed vblanks", missed)]))


def _owners(owners: list[Owner], time: float, everything: bool) -> Iterator[str]:
    for owner in owners:
        buffers = owner["buffers"]
        shown = buffers if everything else buffers[:_MOST_BUFFERS_OF_AN_OWNER]
        total = f"{format_size(owner['bytes'])} in {counted(len(buffers), 'buffer')}"
        yield f"{printable(_who(owner))}: {total}"
        rows = [(format_size(b["bytes"]), b["card"] or "-", _uses(b, time)) for b in shown]
        yield from (f"  {line}" for line in aligned(rows, range(1)))
        if more := len(buffers) - len(shown):
            yield f"  and {more:,} more, none larger, which --all shows"


def _uses(buffer: Buffer, time: float) -> str:
    facts = ["no use seen"]
    if user := buffer["last_user"]:
        ago = time - user["time"]
        when = f"{_span(abs(ago))} {'ago' if ago >= 0 else 'later'}"
        facts = [f"last used by {_who(user)}: {user['use']}, {when}"]
    if sharers := list(map(_who, buffer["shared_with"])):
        facts.append(f"shared with {' and '.join(sharers + ['others'] * buffer['more_sharers'])}")
    if buffer["foreign"]:
        facts.append("imported from outside DRM")
    return "; ".join(facts)


def _clients(clients: list[Client]) -> Iterator[str]:
    for client in clients:
        name = " ".join(map(str, filter(None, (client["client_id"], client["client_name"]))))
        where = f"on {client['device']} ({client['driver']})"
        yield printable(f"{_who(client)}: {f'client {name}' if name else 'a client'} {where}")
        rows = [(name, _engine_time(engine)) for name, engine in client["engines"].items()]
        for region, sizes in client["memory"].items():
            if used := [f"{format_size(size)} {kind}" for kind, size in sizes.items() if size]:
                rows.append((region, ", ".join(used)))
        yield from (f"  {line}" for line in aligned(rows))


def _engine_time(engine: EngineUse) -> str:
    if engine["ns"] is not None:
        return f"busy for {_span(engine['ns'] / 1e9)}"
    return f"busy for {counted(engine['cycles'] or 0, 'cycle')}"


def _who(process: Process | Client) -> str:
    if process["pid"] is None:
        return "unknown (older than the recording)"
    if not process["pid"]:
        return "the driver (pid 0)"
    exited = " (has exited)" if process.get("exited") else ""
    return f"{process['process']}, pid {process['pid']}{exited}"


def _fence(job: Job) -> str:
    return f"{job['context']}:{job['seqno']}"


def _span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.2f} ms"
    return f"{seconds:.2f} s" if seconds < 600 else format_seconds(seconds)
