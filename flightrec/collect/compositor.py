"""Collects what user space adds to a report: the compositor, its Mesa and its journal lines."""

from dataclasses import replace

from ..errors import FlightrecError
from ..linux import journal
from ..model.evidence import Evidence, Subject
from . import journal_lines, mesa, module_options
from .servers import servers_of

_JOURNAL_LINES, _JOURNAL_SECONDS = 500, 8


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
