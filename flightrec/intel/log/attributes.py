"""What JSON and XML say of each item, apart from what it holds."""

from ..structured import Json
from .items import End, FrameEnd, Leaf, Open, Part, ProcessStart


def describe(item: Open | Part | Leaf) -> tuple[str, Json]:
    """Its type, and its attributes."""
    if isinstance(item, Open):
        names = "number", "name", "details", "pid", "thread", "frame", "time"
        attributes = {name: getattr(item.call, name) for name in names}
        return "call", attributes | {"continued": item.is_continued}
    if isinstance(item, Part):
        return "batch", item.batch._asdict() | {"continued": item.is_continued}
    if isinstance(item, FrameEnd):
        return "frame", item._asdict()
    return "process" if isinstance(item, ProcessStart) else "notice", item._asdict()


def describe_end(end: End) -> Json:
    calls = [{"number": call.number, "name": call.name} for call in end.calls]
    return end._asdict() | {"calls": calls, "text": end.sentence()}
