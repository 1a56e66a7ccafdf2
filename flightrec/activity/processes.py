"""Whether the processes that the tables name are still there."""

from collections.abc import Iterable
from pathlib import Path

from ..linux.gpus import attribute
from .model import Owner

PROC = Path("/proc")
# Counted from the field after the name.
_STATE, _THREADS, _START_TIME = 0, 17, 19


def exited(owners: Iterable[Owner]) -> list[Owner]:
    return [owner for owner in owners if not _is_running(owner)]


def _is_running(owner: Owner) -> bool:
    fields = (attribute(PROC / str(owner.pid) / "stat") or "").rpartition(")")[2].split()
    if len(fields) <= _START_TIME or int(fields[_START_TIME]) % 2**32 != owner.born:
        return False
    return fields[_STATE] != "Z" or int(fields[_THREADS]) > 1
