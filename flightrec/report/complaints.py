"""Finds the errors that GPU drivers logged and that no rule knows, for a report's first screen."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..detect import log_lines
from ..linux.kernel_log import LEVELS
from ..model import Entry

_ERRORS = LEVELS[: LEVELS.index("err") + 1]
# NVIDIA's driver logs everything as a warning.
_SOUNDS_BAD = re.compile(r"error|fail|timed? ?out|assert|xid", re.IGNORECASE)
_WARNING_IN_DRM = re.compile(r"WARNING: .*\bdrivers/gpu/")
_NUMBER = re.compile(r"\b(0x)?[0-9a-f]*\d[0-9a-f]*\b", re.IGNORECASE)


@dataclass
class Complaint:
    """Stands for the lines that differ only in their numbers."""

    # The one that is nearest to the moment that the report is about.
    line: Entry
    count: int = 0


def among(lines: Iterable[Entry], moment: int) -> list[Complaint]:
    """Gives the complaints among a kernel log's lines, the nearest to that moment first."""
    found: dict[str, Complaint] = {}
    for line in filter(_is_unknown_error, lines):
        complaint = found.setdefault(_NUMBER.sub("", line.text), Complaint(line))
        complaint.line = min(complaint.line, line, key=lambda line: abs(line.time - moment))
        complaint.count += 1
    return sorted(found.values(), key=lambda complaint: abs(complaint.line.time - moment))


def _is_unknown_error(line: Entry) -> bool:
    if _WARNING_IN_DRM.match(line.text):
        return True
    is_error = line.detail in _ERRORS or _SOUNDS_BAD.search(line.text)
    if not is_error or not log_lines.is_of_gpu(line.text):
        return False
    signal = log_lines.signal_in(line.text, line.time)
    # A line that a rule tolerates a few times may have made no incident, so it is shown too.
    return not signal or bool(signal.tolerated and not signal.is_glitch)
