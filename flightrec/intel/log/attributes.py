"""Gives the attributes that JSON and XML both show for an item, without its children."""

from ...model import Json
from .items import BatchPart, CallStart, End, FrameEnd, Leaf, ProcessStart


def describe(item: CallStart | BatchPart | Leaf) -> tuple[str, Json]:
    """Returns the item's type and its attributes."""
    if isinstance(item, CallStart):
        names = "number", "name", "details", "pid", "thread", "frame", "time"
        attributes = {name: getattr(item.call, name) for name in names}
        return "call", attributes | {"continued": item.is_continued}
    if isinstance(item, BatchPart):
        return "batch", item.batch._asdict() | {"continued": item.is_continued}
    if isinstance(item, FrameEnd):
        return "frame", item._asdict()
    return "process" if isinstance(item, ProcessStart) else "notice", item._asdict()


def describe_end(end: End) -> Json:
    calls = [{"number": call.number, "name": call.name} for call in end.calls]
    return end._asdict() | {"calls": calls, "text": end.sentence()}
