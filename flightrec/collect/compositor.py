"""Collects what user space adds to a report: the compositor, its Mesa and its journal lines."""

from collections.abc import Iterator

from ..errors import FlightrecError
from ..linux import journal, processes
from ..linux.files import matching
from ..model.evidence import Evidence, Subject
from . import mesa, module_options

_JOURNAL_LINES, _JOURNAL_SECONDS = 500, 8
_MOST_COMPOSITORS = 4
# These pass on the X server's lines under their own name.
_LAUNCHERS = ("/usr/libexec/gdm-x-session", "/usr/libexec/gdm-wayland-session")


def describe(subject: Subject) -> Evidence:
    evidence = Evidence(sections=module_options.parameters())
    for pid, name in list(_compositors())[:_MOST_COMPOSITORS]:
        evidence.details.append(("Compositor", f"{name}, pid {pid}"))
        evidence.extend(mesa.of_process(pid, name))
    evidence.details.sort(key=lambda row: row[0])
    if subject.pid and not subject.is_display_client:
        # The compositor's version is no evidence of another process's.
        evidence.mesa = None

    matches = [f"_COMM={name}" for name in journal.COMPOSITORS]
    matches += ["+", *(f"SYSLOG_IDENTIFIER={n}" for n in (*journal.COMPOSITORS, *_LAUNCHERS))]
    matches += ["+", f"_PID={subject.pid}"] if subject.pid and subject.is_display_client else []
    try:
        seconds = _JOURNAL_SECONDS * subject.patience
        found = journal.records(subject.boot_id, matches, _JOURNAL_LINES, seconds)
    except FlightrecError as error:
        evidence.missing.append(f"the compositor's journal lines: {error.cause}")
        evidence.is_overdue = isinstance(error, journal.SlowJournalError)
        return evidence
    evidence.entries += journal.entries(found)
    return evidence


def _compositors() -> Iterator[tuple[int, str]]:
    for pid in sorted(int(path.name) for path in matching(processes.PROC, "[0-9]*")):
        if (name := processes.name(pid)) in journal.COMPOSITORS:
            yield pid, str(name)
