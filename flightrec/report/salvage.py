"""Keeps what can be read of a file that no checksum vouches for."""

from collections import deque
from collections.abc import Callable
from dataclasses import fields, replace

from ..linux.kernel_log import LEVELS, is_whole_line
from ..model import Json
from ..model.evidence import Evidence
from ..store.snapshots import Snapshot
from . import activity, activity_text
from .status import problem_rows, recording_rows
from .timeline import Part, Timeline


def readable(snapshot: Snapshot, routine_limit: int | None) -> tuple[Snapshot, str | None]:
    """Returns the snapshot without the parts that cannot be read, and what is wrong, if anything.

    A report is streamed, so it could not take back what it had begun to say of such a part.
    """

    def status() -> None:
        rows = *problem_rows(snapshot.info.status), *recording_rows(snapshot.info.status)
        "".join(text for _, text in rows)

    def clock() -> None:
        for _stamp, _offset in snapshot.info.log_clock:
            pass

    def ring() -> None:
        deque(Timeline([Part(snapshot, ())], routine_limit=routine_limit).entries(), maxlen=0)

    def jobs() -> None:
        history = activity.History([snapshot])
        deque((*history.jobs(), *history.frames()), maxlen=0)
        if view := activity.of_present(snapshot, "now", []):
            deque(activity_text.lines(view, everything=True), maxlen=0)

    lost = []
    trials: list[tuple[str, Callable[[], None], Callable[[Json], Json]]] = [
        ("the recorder's status", status, lambda _: {"status": {}}),
        ("the kernel log's clock", clock, lambda _: {"log_clock": []}),
        ("the ring", ring, lambda _: {"rings": []}),
        ("the jobs and frames", jobs, _without_activity),
    ]
    for name, trial, without in trials:
        try:
            trial()
        # Arbitrary bytes can fail a decoder in any way.
        except Exception:
            lost.append(name)
            moment = replace(snapshot.info, **without(snapshot.info.status))
            snapshot = replace(snapshot, info=moment)
    start, end = snapshot.info.log
    if not all(map(is_whole_line, bytes(snapshot.data[start:end]).splitlines(keepends=True))):
        lost.append("some of the kernel log")
    return snapshot, f"the file is damaged, which has cost {' and '.join(lost)}" if lost else None


def _without_activity(status: Json) -> Json:
    return {"activity": {}, "status": {k: v for k, v in status.items() if k != "activity"}}


def evidence(stored: Json) -> Evidence:
    """Takes JSON whose keys have the right types. Raises ValueError if it is still no evidence."""
    known = {field.name for field in fields(Evidence)}
    found = Evidence.from_json({key: value for key, value in stored.items() if key in known})
    if not all(0 <= level < len(LEVELS) for _, level, _ in found.late_log):
        raise ValueError("the file is damaged")
    return found
