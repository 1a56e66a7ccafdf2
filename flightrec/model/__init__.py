"""The few things that every layer speaks of. Times are CLOCK_MONOTONIC nanoseconds."""

from typing import Any, NamedTuple

Json = dict[str, Any]

# Most severe first.
KINDS = ("hang", "fault", "display", "requested", "unclean")
# How the signature ends when a GPU's driver kept the machine from going to sleep.
SUSPEND_FAILED = "suspend-failed"


class Entry(NamedTuple):
    """One line of a timeline."""

    time: int
    source: str
    text: str
    pid: int | None = None
    # The kernel log's level, or the name of the process that left a mark.
    detail: str | None = None
