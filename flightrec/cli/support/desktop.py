"""Tells the user at the screen of incidents, through org.freedesktop.Notifications."""

import html
import io
import json
import os
import subprocess
from datetime import datetime
from pathlib import Path

from ... import client
from ...errors import FlightrecError
from ...model import KINDS, Json
from ...store.incidents import RECENT
from ...text import printable
from ...units import counted

_HEADLINES = {
    "hang": "The GPU hung",
    "fault": "A program caused a GPU fault",
    "display": "The display failed",
    "requested": "A graphics report was saved",
    "unclean": "The computer stopped without shutting down",
}
_SERVICE = "org.freedesktop.Notifications"


def notify_of_new_incidents() -> None:
    """One notification, for the most severe. If it fails, the next call tries again."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    record = Path(state, "flightrec/notified")
    told = record.read_text(errors="replace").splitlines() if record.exists() else []
    listing = io.BytesIO()
    client.call({"command": "list", "json": True, "since": f"{RECENT.days}d"}, listing)
    incidents = json.loads(listing.getvalue())["incidents"]
    new = [i for i in incidents if _key(i) not in told and not i.get("glitch")]
    if new:
        _notify(
            min(reversed(new), key=lambda incident: KINDS.index(incident["kind"])), len(new) - 1
        )
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text("".join(f"{_key(incident)}\n" for incident in incidents))


def _key(incident: Json) -> str:
    """An incident that has grown worse is news again."""
    return f"{incident['id']} {incident['kind']}"


def _notify(incident: Json, others: int) -> None:
    # The body is markup.
    who = html.escape(printable(incident["process"] or ""), quote=False)
    when = f"{datetime.fromisoformat(incident['time']).astimezone():%a %H:%M}"
    lines = [
        ", ".join(filter(None, (when, who, f"and {counted(others, 'other')}" if others else "")))
    ]
    lines.append(f"To report it, run: flightrec show --summary {incident['id']}")
    # Application, the notification to replace, icon, summary, body, actions, hints, never expire.
    values = ["flightrec", "0", "video-display", _HEADLINES[incident["kind"]], "\n".join(lines)]
    command = [
        "busctl",
        "--user",
        "call",
        "--",
        _SERVICE,
        "/" + _SERVICE.replace(".", "/"),
        _SERVICE,
    ]
    command += ["Notify", "susssasa{sv}i", *values, "0", "0", "0"]
    result = subprocess.run(command, capture_output=True, errors="replace", check=False)
    if result.returncode:
        raise FlightrecError(
            f"the desktop took no notification: {result.stderr.strip()}",
            "Run this in a desktop session that has a notification server.",
        )
