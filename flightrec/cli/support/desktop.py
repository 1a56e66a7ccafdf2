"""Tells the user at the screen of incidents, through org.freedesktop.Notifications."""

import html
import io
import os
from datetime import datetime
from pathlib import Path

from ... import children, client
from ...errors import FlightrecError
from ...model import codec
from ...model.incident import Kind
from ...store.incidents import RECENT, Listing
from ...text import printable
from ...units import counted

_HEADLINES = {
    Kind.HANG: "The GPU hung",
    Kind.FAULT: "A program caused a GPU fault",
    Kind.DISPLAY: "The display failed",
    Kind.CRASH: "The display server crashed",
    Kind.REQUESTED: "A graphics report was saved",
    Kind.UNCLEAN: "The computer stopped without shutting down",
}
_SERVICE = "org.freedesktop.Notifications"
_ANSWER_SECONDS = 60


def notify_of_new_incidents() -> None:
    """Raises one notification, for the most severe. If that fails, the next call tries again."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    record = Path(state, "flightrec/notified")
    told = record.read_text(errors="replace").splitlines() if record.exists() else []
    listing = io.BytesIO()
    client.call({"command": "list", "json": True, "since": f"{RECENT.days}d"}, listing)
    incidents = codec.parse(dict[str, list[Listing]], listing.getvalue())["incidents"]
    new = [i for i in incidents if _key(i) not in told and not i["glitch"]]
    if new:
        _notify(min(reversed(new), key=lambda incident: incident["kind"].rank), len(new) - 1)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text("".join(f"{_key(incident)}\n" for incident in incidents))


def _key(incident: Listing) -> str:
    """Identifies an incident with its kind, so that one which has grown worse is news again."""
    return f"{incident['id']} {incident['kind']}"


def _notify(incident: Listing, others: int) -> None:
    # The body is markup.
    who = html.escape(printable(incident["process"] or ""), quote=False)
    when = f"{datetime.fromisoformat(incident['time']).astimezone():%a %H:%M}"
    lines = [
        ", ".join(filter(None, (when, who, f"and {counted(others, 'other')}" if others else "")))
    ]
    lines.append(f"To report it, run: flightrec show --summary {incident['id']}")
    # Application, the notification to replace, icon, summary, body, actions, hints, never expire.
    values = ["flightrec", "0", "video-display", _HEADLINES[incident["kind"]], "\n".join(lines)]
    path = "/" + _SERVICE.replace(".", "/")
    command = ["busctl", "--user", "call", "--", _SERVICE, path, _SERVICE]
    command += ["Notify", "susssasa{sv}i", *values, "0", "0", "0"]
    child = children.run(command, _ANSWER_SECONDS)
    if child.status != 0:
        raise FlightrecError(
            f"the desktop took no notification: {child.complaints.strip() or 'no answer'}",
            "Run this in a desktop session that has a notification server.",
        )
