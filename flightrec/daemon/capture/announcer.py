"""Tells the journal, the administrator's command and the desktops that an incident is stored."""

import logging
import os
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from ...model.incident import Kind
from ...store.incidents import Incident
from ...text import printable
from .. import children
from ..tasks import Tasks

MESSAGE_ID = "36ba6d554c5d455489ee5448c367794a"
JOURNAL_SOCKET = "/run/systemd/journal/socket"
COMMAND_SECONDS = 300
_MOST_COMMANDS = 4
_PRIORITIES = {Kind.HANG: 3, Kind.REQUESTED: 5}

log = logging.getLogger(__name__)


class Announcer:
    """Makes the announcements, and owns the on_incident commands that are running."""

    def __init__(
        self, command: Sequence[str], runtime_directory: Path | None, tasks: Tasks
    ) -> None:
        """Takes on_incident's command, and a `runtime_directory` only under systemd."""
        self._command, self._runtime_directory, self._tasks = command, runtime_directory, tasks
        self._running = trio.CapacityLimiter(_MOST_COMMANDS)

    def announce(self, incident: Incident) -> None:
        manifest, directory = incident.manifest, incident.directory
        details = {key: value for key, value in incident.listing().items() if key != "glitch"}
        details["crash"] = manifest.crash and manifest.crash.failure
        details |= {"outcome": manifest.outcome, "kernel": manifest.kernel, "mesa": manifest.mesa}
        details["command"] = f"flightrec show {incident.id}"
        fields = {f"FLIGHTREC_{k.upper()}": printable(str(v or "")) for k, v in details.items()}
        message = f"Stored incident {incident.id}, {fields['FLIGHTREC_SIGNATURE']}. "
        message += f"See: {details['command']}"
        entry = {
            "MESSAGE": message,
            "MESSAGE_ID": MESSAGE_ID,
            "PRIORITY": str(_PRIORITIES.get(manifest.kind, 4)),
            "SYSLOG_IDENTIFIER": "flightrec",
        }
        is_sent = _send_to_journal(entry | {key: value for key, value in fields.items() if value})
        # Under systemd the daemon's log goes to the journal too, which would then have the entry
        # twice.
        if not (is_sent and self._runtime_directory):
            log.warning("%s", message)
        if self._runtime_directory:
            with suppress(OSError):
                _wake_desktops(self._runtime_directory / "announced")
        if self._command:
            variables = fields | {"FLIGHTREC_DIRECTORY": str(directory)}
            self._tasks.start("running on_incident", self._run, variables)

    async def _run(self, variables: dict[str, str]) -> None:
        command = list(self._command)
        if self._runtime_directory:
            command = _as_service(command, variables)
        # Its output goes where the daemon's does.
        options = {"env": os.environ | variables, "cwd": "/", "stdout": None, "stderr": None}
        try:
            async with self._running, children.started(command, **options) as child:
                if not await children.finish(child, COMMAND_SECONDS):
                    log.warning("on_incident did not end within %d s", COMMAND_SECONDS)
                elif child.status:
                    log.warning("on_incident ended with status %d", child.status)
        except OSError as error:
            log.warning("cannot run on_incident: %s: %s", command[0], error.strerror)


def _send_to_journal(fields: Mapping[str, str]) -> bool:
    """Sends an entry in the binary form, in which no value can begin another field."""
    encoded = ((name.encode(), value.encode()) for name, value in fields.items())
    entry = b"".join(b"%b\n%b%b\n" % (n, struct.pack("<Q", len(v)), v) for n, v in encoded)
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
            journal.sendto(entry, socket.MSG_DONTWAIT, JOURNAL_SOCKET)
    except OSError:
        return False
    return True


def _wake_desktops(path: Path) -> None:
    """Touches the empty file that flightrec-notify.path watches."""
    with path.open("w") as file:
        os.fchmod(file.fileno(), 0o644)


def _as_service(command: list[str], variables: Mapping[str, str]) -> list[str]:
    """Wraps the command in a service, as the daemon's sandbox has no network or place to write."""
    options = ["--quiet", "--collect", "--no-block", "--description=flightrec's on_incident"]
    options += [f"--property=RuntimeMaxSec={COMMAND_SECONDS}"]
    options += (f"--setenv={name}={value}" for name, value in variables.items())
    # systemd would expand variables in the arguments, and so put a process's name into a script.
    program, *arguments = command
    return ["systemd-run", *options, "--", program, *(a.replace("$", "$$") for a in arguments)]
