"""Lines of the systemd journal, through journalctl."""

import json
import subprocess
from collections.abc import Iterable, Iterator

from ..errors import FlightrecError
from ..model import Entry, Json

# The kernel keeps 15 characters of a name.
COMPOSITORS = (
    *("gnome-shell", "mutter", "kwin_wayland", "kwin_x11", "Xorg", "Xorg.bin", "X", "Xwayland"),
    *("weston", "sway", "Hyprland", "gamescope", "gamescope-wl", "cosmic-comp", "niri", "labwc"),
    *("wayfire", "river", "cage", "phoc", "gala", "cinnamon", "miracle-wm", "ubuntu-frame"),
)
_LONGEST_LINE = 2000


class SlowJournalError(FlightrecError):
    """journalctl did not answer in time."""


def records(boot_id: str, matches: Iterable[str], count: int, seconds: int = 20) -> list[Json]:
    """The last records of that boot that journalctl's `matches` select."""
    command = ["journalctl", "--quiet", "--output=json", "--all", f"--lines={count}"]
    command += [f"--boot={boot_id.replace('-', '')}", *matches]
    try:
        # For a boot that it does not know, journalctl fails with no output.
        result = subprocess.run(command, capture_output=True, timeout=seconds, check=False)
    except FileNotFoundError:
        raise FlightrecError("there is no journalctl", "It comes with systemd.") from None
    except subprocess.TimeoutExpired:
        cause = f"no answer within {seconds} s"
        raise SlowJournalError(cause, "Check that the disk responds.") from None
    return [json.loads(line) for line in result.stdout.splitlines()]


def text(record: Json, field: str = "MESSAGE") -> str:
    """journalctl gives bytes that are not text as numbers, and a repeated field as a list."""
    value = record.get(field) or ""
    while isinstance(value, list) and value and not isinstance(value[0], int):
        value = value[0] or ""
    if isinstance(value, list):
        value = bytes(value).decode(errors="backslashreplace")
    return str(value) if len(value) <= _LONGEST_LINE else f"{value[:_LONGEST_LINE]}<<cut>>"


def time_of(record: Json) -> int:
    """When the line was sent, if the journal knows that, and otherwise when it arrived."""
    arrival = int(record["__MONOTONIC_TIMESTAMP"])
    sent = int(text(record, "_SOURCE_REALTIME_TIMESTAMP") or record["__REALTIME_TIMESTAMP"])
    return 1000 * (arrival - max(int(record["__REALTIME_TIMESTAMP"]) - sent, 0))


def entries(found: Iterable[Json]) -> Iterator[Entry]:
    for record in found:
        pid = int(text(record, "_PID") or 0)
        yield Entry(time_of(record), "journal", text(record), pid, text(record, "_COMM") or None)


def late_log(found: Iterable[Json]) -> Iterator[tuple[int, int, str]]:
    for record in found:
        # systemd 257 renamed printk's stamp, and has the old name for a guess of its own.
        names = ("_SOURCE_BOOTTIME_TIMESTAMP", "_SOURCE_MONOTONIC_TIMESTAMP")
        if stamp := next(filter(None, (text(record, name) for name in names)), None):
            yield 1000 * int(stamp), int(text(record, "PRIORITY") or 6), text(record)
