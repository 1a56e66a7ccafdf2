"""Commits that failed, each with the routine messages that led up to it (bpf/commits.h)."""

import errno
import os
from typing import BinaryIO

from ...model import Entry
from ...model.requests import Ioctl
from ...model.snapshot import FailedCommit, Span
from ...units import counted
from .. import layout
from ..layout import LEAD_UP_BYTES, MAX_RECORD_BYTES, Call
from .ring import laps, write_span

IOCTLS: dict[int, Ioctl] = {Call.SET_CRTC: Ioctl.SET_CRTC, Call.PAGE_FLIP: Ioctl.PAGE_FLIP}


def copy(
    commits: layout.Commits, ring_bytes: int, out: BinaryIO, times: range
) -> list[FailedCommit]:
    """Copies the commits that failed in `times`. Each index is also a ring's, for its reader."""
    indexes: list[FailedCommit] = []
    for slot in (failure for bank in commits.banks for failure in bank.failures):
        time = slot.time
        failure = layout.Failure.from_buffer_copy(slot) if time in times else None
        if not failure or slot.time != time:
            continue
        spans: list[Span] = []
        # Every span needs slack, since a record that ends in half a word is read in whole ones.
        data = memoryview(bytes(failure.lead_up) + bytes(MAX_RECORD_BYTES))
        tail = max(failure.head - LEAD_UP_BYTES, 0)
        for start, end in laps(tail, failure.head, ring_bytes):
            size = end - start + MAX_RECORD_BYTES
            spans.append(write_span(out, start, end, data[:size]))
            data = data[size:]
        indexes.append(
            {
                "time": time,
                "pid": failure.pid,
                "name": failure.name.decode(errors="backslashreplace"),
                "error": failure.error,
                "later": failure.later,
                "call": failure.call,
                "head": failure.head,
                "tail": tail,
                "spans": spans,
            }
        )
    return sorted(indexes, key=lambda index: index["time"])


def entry(index: FailedCommit) -> Entry:
    number = index["error"]
    what = IOCTLS.get(index.get("call", Call.IOCTL), Ioctl.ATOMIC).text
    text = f"{what} failed: {errno.errorcode.get(number, number)}, {os.strerror(number)}"
    if index["later"]:
        text += f"; {counted(index['later'], 'more failure')} followed, without their messages"
    return Entry(index["time"], "commit", text, index["pid"], index["name"])
