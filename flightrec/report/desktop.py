"""Words the first screen's rows on display servers, keys and errors that no rule knows."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import Row
from ..model.servers import SLOW_READ_NS, DisplayServer, Press, ServerState, in_order
from ..units import SECOND, counted, format_seconds
from .complaints import Complaint

MOST_COMPLAINTS = 3


def server_rows(servers: list[DisplayServer] | None, now: int, when: str = "") -> Iterator[Row]:
    """Says what state each was in. The blind spots say so if they were not watched."""
    if servers == []:
        yield "Server", f"{when}no display server had been seen"
    for server in in_order([_as_judged(server, now) for server in servers or ()]):
        text = f"{when}{server.name}, pid {server.pid}: {server.state.text}"
        if server.committed and server.state != ServerState.DRAWING:
            ago = format_seconds(max(now - server.committed, 0) / SECOND)
            text += f"; its last commit was {ago} before"
        yield "Server", text


def _as_judged(server: DisplayServer, now: int) -> DisplayServer:
    """Takes a flip that had only just been left unread, as stored incidents have, for no fault."""
    is_early = server.committed and now - server.committed < SLOW_READ_NS
    is_well = is_early and server.state == ServerState.FLIP_UNREAD
    return replace(server, state=ServerState.IDLE) if is_well else server


def press_text(press: Press, end: int, what: str) -> str:
    return (
        f"{press.key.text} was pressed {format_seconds((end - press.time) / SECOND)} before {what}"
    )


def complaint_rows(complaints: list[Complaint]) -> Iterator[Row]:
    for complaint in sorted(complaints[:MOST_COMPLAINTS], key=lambda c: c.line.time):
        times = f" ({complaint.count:,} like it)" if complaint.count > 1 else ""
        yield "GPU error", f"at {complaint.line.time / SECOND:.0f} s: {complaint.line.text}{times}"
    if more := len(complaints[MOST_COMPLAINTS:]):
        yield "GPU error", f"and {counted(more, 'other')} in the timeline"
