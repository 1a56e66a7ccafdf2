"""Collects the kernel stacks of tasks that are blocked."""

import re
import time
from collections import defaultdict
from pathlib import Path

from ..linux import processes
from ..linux.files import attribute, matching
from ..model.evidence import Evidence, Subject
from ..units import SECOND, format_seconds

MOST_STACKS, MOST_NAMES = 40, 8
# After this long, the tasks that a hang blocked have often moved on.
_STALE_NS = 30 * SECOND

# A task that can be interrupted is of interest only where it waits for a GPU or a display.
_WAITS_IN_DRM = re.compile(r"^(?:drm_(?!read|poll|sched_main|syncobj)|dma_fence_)", re.MULTILINE)
_ADDRESS = re.compile(r"^\[<\w+>\] ", re.MULTILINE)


def blocked(subject: Subject) -> Evidence:
    by_stack: dict[str, list[str]] = defaultdict(list)
    refused = 0
    for task in matching(processes.PROC, "[0-9]*/task/[0-9]*"):
        if not (thread := processes.stat(task)) or thread.state not in "DS":
            continue
        try:
            stack = _ADDRESS.sub("", (task / "stack").read_text())
        except PermissionError:
            refused += 1
            continue
        except OSError:
            continue
        if thread.state == "D" or _WAITS_IN_DRM.search(stack):
            by_stack[stack].append(_who(task, thread))

    stacks = sorted(by_stack, key=lambda stack: not _WAITS_IN_DRM.search(stack))
    blocks = [_block(by_stack[stack], stack) for stack in stacks[:MOST_STACKS]]
    evidence = Evidence(sections={"Blocked tasks": "\n".join(blocks)} if blocks else {})
    if len(stacks) > MOST_STACKS:
        evidence.missing.append(f"kernel stacks after the first {MOST_STACKS}")
    if refused:
        evidence.missing.append(f"the kernel stacks of {refused} tasks: permission denied")
    if subject.signal_time and (delay := time.monotonic_ns() - subject.signal_time) > _STALE_NS:
        later = format_seconds(delay / SECOND)
        evidence.missing.append(f"blocked tasks at the time: they were listed {later} later")
    return evidence


def threads_of(pid: int) -> str:
    """Gives every thread of a process with its kernel stack, the main thread first."""
    by_stack: dict[str, list[str]] = defaultdict(list)
    for task in sorted(matching(processes.PROC, f"{pid}/task/*"), key=lambda t: int(t.name)):
        if thread := processes.stat(task):
            stack = _ADDRESS.sub("", attribute(task / "stack") or "")
            by_stack[stack].append(_who(task, thread))
    return "\n".join(_block(names, stack) for stack, names in by_stack.items())


def _who(task: Path, thread: processes.Stat) -> str:
    name = ascii(thread.name)[1:-1]
    return f"{name}, pid {task.parts[-3]}, thread {task.name}, state {thread.state}"


def _block(names: list[str], stack: str) -> str:
    more = [f"and {len(names) - MOST_NAMES} more"] if len(names) > MOST_NAMES else []
    frames = [f"    {frame}" for frame in stack.splitlines()]
    return "".join(f"{line}\n" for line in (*names[:MOST_NAMES], *more, *frames))
