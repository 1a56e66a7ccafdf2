"""Parses and formats sizes and durations, as people type and read them."""

import re

from .errors import FlightrecError

SECOND = 10**9
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES_IN = {"": 1, "k": KIB, "m": MIB, "g": GIB}
_NUMBER = r"\s*([0-9]{1,12}(?:\.[0-9]{1,9})?)\s*"


def parse_seconds(text: str) -> float:
    match = re.fullmatch(_NUMBER + r"([a-z]*)\s*", text.lower())
    if not match or match[2] not in _SECONDS_IN or not float(match[1]):
        raise FlightrecError(f"{text!r} is not a duration", "Write it like 30s, 10m, 2h or 1d.")
    return float(match[1]) * _SECONDS_IN[match[2]]


def parse_size(text: str) -> int:
    match = re.fullmatch(_NUMBER + r"(?:([kmg])i?)?b?\s*", text.lower())
    if not match:
        raise FlightrecError(f"{text!r} is not a size", "Write it like 512K or 8M.")
    return int(float(match[1]) * _BYTES_IN[match[2] or ""])


def format_seconds(seconds: float) -> str:
    for limit, unit, name in ((2 * 86400, 86400, "days"), (7200, 3600, "h"), (600, 60, "min")):
        if seconds >= limit:
            return f"{seconds / unit:.0f} {name}"
    if seconds < 0.1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def format_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size} bytes"


def counted(count: int, noun: str) -> str:
    ending = "es" if noun.endswith("ss") else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"
