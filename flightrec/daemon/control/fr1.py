"""Parses the marks and triggers that include/flightrec.h sends, and that get no answer.

Their format is public: see docs/reference/fr1.md.
"""

import time
from typing import NamedTuple

from ...client import FR1_MAGIC, MAX_TEXT_CHARACTERS
from ..runtime_state import OLDEST_MARK_NS

_NAME_BYTES = 15
_FIELDS = 5


class Message(NamedTuple):
    command: str
    time: int
    name: str
    text: str


def is_begun(data: bytes) -> bool:
    return data.startswith(FR1_MAGIC + b"\0")


def parse(data: bytes) -> Message | None:
    """Gives the message that `data` begins with, or None if that is not whole."""
    if not is_begun(data) or data.count(b"\0") < _FIELDS:
        return None
    _, command, sent, name, text, _ = data.split(b"\0", _FIELDS)
    if command not in (b"mark", b"trigger") or not sent.isdigit() or len(sent) > 20:
        return None
    now = time.monotonic_ns()
    # The sender may have no clock, or that of another time namespace, or may lie.
    is_plausible = max(now - OLDEST_MARK_NS, 0) < int(sent) <= now
    return Message(
        command.decode(),
        int(sent) if is_plausible else now,
        name[:_NAME_BYTES].decode(errors="backslashreplace"),
        text.decode(errors="backslashreplace")[:MAX_TEXT_CHARACTERS],
    )
