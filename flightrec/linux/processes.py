"""Reads what /proc says of a process. Each answer is None once the process has gone."""

import re
from pathlib import Path
from typing import NamedTuple

from .files import attribute

PROC = Path("/proc")

# In `stat`, counted from the field after the name.
_STATE, _PARENT, _TTY, _THREADS, _START_TIME = 0, 1, 4, 17, 19


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    tty: int
    threads: int
    # In clock ticks after boot.
    start_time: int


def name(pid: int) -> str | None:
    try:
        return (PROC / f"{pid}/comm").read_bytes().decode(errors="backslashreplace")[:-1]
    except OSError:
        return None


def stat(task: int | Path) -> Stat | None:
    """Describes a process by its pid, or a thread by its directory."""
    if not (text := attribute(PROC / str(task) / "stat")):
        return None
    # The name is in parentheses, and can hold any.
    head, _, tail = text.rpartition(") ")
    fields = tail.split()
    numbers = (int(fields[at]) for at in (_PARENT, _TTY, _THREADS, _START_TIME))
    return Stat(head.partition("(")[2], fields[_STATE], *numbers)


def status(pid: int, key: str) -> str | None:
    match = re.search(rf"\n{key}:\t(\w+)\n", attribute(PROC / f"{pid}/status") or "")
    return match[1] if match else None


def is_running(pid: int, born: int) -> bool:
    """Says whether the pid is still that of a live process with this start time, modulo 2**32."""
    found = stat(pid)
    return bool(
        found and found.start_time % 2**32 == born and (found.state != "Z" or found.threads > 1)
    )
