"""Collects what user space adds to a report: the compositor, its Mesa and its journal lines."""

from dataclasses import replace

from ..errors import FlightrecError
from ..linux import journal, processes
from ..linux.files import matching
from ..model.evidence import Evidence, Subject
from ..model.servers import DisplayServer, ServerState, in_order
from . import journal_lines, mesa, module_options

_JOURNAL_LINES, _JOURNAL_SECONDS = 500, 8
_MOST_COMPOSITORS = 4


def describe(subject: Subject) -> Evidence:
    evidence = Evidence(sections=module_options.parameters())
    for number, server in enumerate(servers_of(subject)):
        evidence.details.append(("Compositor", f"{server.name}, pid {server.pid}"))
        found = mesa.of_process(server.pid, server.name)
        evidence.extend(replace(found, mesa=None) if number else found)
    evidence.details.sort(key=lambda row: row[0])
    if subject.pid and not subject.is_display_client:
        # The compositor's version is no evidence of another process's.
        evidence.mesa = None

    try:
        seconds = _JOURNAL_SECONDS * subject.patience
        lines = journal.records(
            subject.boot_id, journal_lines.matches(subject), _JOURNAL_LINES, seconds
        )
    except FlightrecError as error:
        evidence.missing.append(f"the compositor's journal lines: {error.cause}")
        evidence.is_overdue = isinstance(error, journal.SlowJournalError)
        return evidence
    evidence.extend(journal_lines.as_evidence(lines, subject))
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
