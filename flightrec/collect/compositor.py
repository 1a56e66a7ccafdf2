"""Collects what user space adds to a report: the compositor, its Mesa and its journal lines."""

from collections.abc import Iterator
from contextlib import suppress

from .. import children
from ..errors import FlightrecError
from ..linux import journal, processes
from ..linux.files import matching
from ..model.evidence import Evidence, Subject, Unit
from ..model.servers import DisplayServer, ServerState, in_order
from . import mesa, module_options

_JOURNAL_LINES, _JOURNAL_SECONDS = 500, 8
_MOST_COMPOSITORS = 4
# These pass on the X server's lines under their own name.
_LAUNCHERS = ("/usr/libexec/gdm-x-session", "/usr/libexec/gdm-wayland-session")


def describe(subject: Subject) -> Evidence:
    evidence = Evidence(sections=module_options.parameters())
    for server in servers_of(subject):
        evidence.details.append(("Compositor", f"{server.name}, pid {server.pid}"))
        evidence.extend(mesa.of_process(server.pid, server.name))
    evidence.details.sort(key=lambda row: row[0])
    if subject.pid and not subject.is_display_client:
        # The compositor's version is no evidence of another process's.
        evidence.mesa = None

    try:
        seconds = _JOURNAL_SECONDS * subject.patience
        found = journal.records(subject.boot_id, journal_matches(subject), _JOURNAL_LINES, seconds)
    except FlightrecError as error:
        evidence.missing.append(f"the compositor's journal lines: {error.cause}")
        evidence.is_overdue = isinstance(error, journal.SlowJournalError)
        return evidence
    evidence.entries += journal.entries(found)
    return evidence


def servers_of(subject: Subject, *, with_gone: bool = False) -> list[DisplayServer]:
    """Gives the display servers, beginning with the one that failed or is in use.

    One that has merely left, such as a greeter, is left out unless it is the first. Where the
    probes have seen no server, only names can tell.
    """
    if subject.servers or subject.boot_began:
        servers = in_order(subject.servers or [], subject.pid)
        others = [it for it in servers[1:] if with_gone or it.state != ServerState.GONE]
        return (servers[:1] + others)[:_MOST_COMPOSITORS]
    found = []
    for pid in sorted(int(path.name) for path in matching(processes.PROC, "[0-9]*")):
        name, uid = processes.name(pid), processes.status(pid, "Uid")
        if name in journal.COMPOSITORS and uid and processes.status(pid, "State") != "Z":
            logs = processes.log_files(pid)
            found.append(DisplayServer(str(name), pid, int(uid), ServerState.IDLE, logs=logs))
    return found[:_MOST_COMPOSITORS]


def journal_matches(subject: Subject) -> list[str]:
    """Selects the lines of the servers, of their helpers, and of a unit that has failed."""
    pids = [server.pid for server in subject.servers or ()]
    pids += [subject.pid] if subject.pid and subject.is_display_client else []
    choices = [
        [f"_COMM={name}" for name in journal.COMPOSITORS],
        [f"SYSLOG_IDENTIFIER={name}" for name in (*journal.COMPOSITORS, *_LAUNCHERS)],
        [f"_PID={pid}" for pid in pids],
        *(_of_unit(subject.unit) if subject.unit else ()),
    ]
    return [match for choice in choices if choice for match in ("+", *choice)][1:]


def _of_unit(unit: Unit) -> Iterator[list[str]]:
    if unit.uid:
        for field in ("_SYSTEMD_USER_UNIT", "USER_UNIT"):
            yield [f"{field}={unit.name}", f"_UID={unit.uid}"]
        return
    yield from ([f"{field}={unit.name}"] for field in ("_SYSTEMD_UNIT", "_SYSTEMD_USER_UNIT"))
    yield [f"UNIT={unit.name}", "_PID=1"]
    # With PAMName=, a unit's process moves to a login session, and its lines are filed there.
    with suppress(OSError):
        command = ["systemctl", "show", "--property=ExecMainPID", "--value", "--", unit.name]
        pid = children.run(command, _JOURNAL_SECONDS).text.strip()
        yield [f"_PID={pid}"] if pid.isdecimal() and int(pid) else []
