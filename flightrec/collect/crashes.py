"""Collects the version of a display server that has failed, and the backtrace of its crash."""

import re
from pathlib import Path

from ..errors import FlightrecError
from ..linux import journal
from ..linux.files import attribute
from ..model.evidence import EVERYONE, Evidence, Subject, UserEvidence
from ..model.servers import DisplayServer
from ..units import KIB
from . import packages

_CORE_PATTERN = Path("/proc/sys/kernel/core_pattern")
_CORE_DUMPED = "fc2e22bc6ee647b6b90729ab34a250b1"
_LONGEST_BACKTRACE = 128 * KIB
_FRAME = re.compile(r"^#\d+ +0x\w+ (.*)", re.MULTILINE)
_FIRST_FRAMES = 4


def versions(subject: Subject) -> Evidence:
    evidence = Evidence()
    for server in (server for server in subject.servers or () if server.has_failed):
        if not server.program:
            evidence.missing.append(f"the version of {server.name}: it died before it was examined")
            continue
        path = server.program.removesuffix(" (deleted)")
        text = f"{packages.of_file(path, subject.patience) or 'not from a package'}, {path}"
        if path != server.program:
            text += "; it was replaced on disk while it ran, so what ran may be older"
        evidence.headlines.append(("Version", text))
    return evidence


def backtraces(subject: Subject) -> Evidence:
    evidence = Evidence()
    for server in (server for server in subject.servers or () if server.dumps_core):
        what = f"the backtrace of {server.name}"
        if "systemd-coredump" not in (attribute(_CORE_PATTERN) or ""):
            evidence.missing.append(f"{what}: systemd-coredump does not take this machine's cores")
            continue
        try:
            evidence.extend(_backtrace(server, subject))
        except FlightrecError as error:
            evidence.missing.append(f"{what}: {error.cause}")
            evidence.is_overdue = True
    return evidence


def _backtrace(server: DisplayServer, subject: Subject) -> Evidence:
    matches = [f"MESSAGE_ID={_CORE_DUMPED}", f"COREDUMP_PID={server.pid}"]
    # The other fields have the process's environment, and may have its core.
    fields = "MESSAGE,COREDUMP_OWNER_UID"
    found = journal.records(subject.boot_id, matches, 1, 8 * subject.patience, only=fields)
    if not found:
        raise FlightrecError("systemd-coredump had not logged it", "See: coredumpctl info")
    text = journal.text(found[0], most=_LONGEST_BACKTRACE)
    # The thread that crashed comes first.
    frames = _FRAME.findall(text)[:_FIRST_FRAMES]
    # Root's service runs the screen for everyone, while root's login is its own.
    owner = server.uid or int(journal.text(found[0], "COREDUMP_OWNER_UID") or EVERYONE)
    headlines = [("Backtrace", frame) for frame in frames]
    return Evidence(
        of_users=[UserEvidence(owner, headlines, {f"Backtrace of {server.name}": text})]
    )
