"""What user space adds to a report: the compositor, its Mesa and its journal lines."""

from collections.abc import Iterator

from ..errors import FlightrecError
from ..linux import journal
from ..linux.gpus import attribute
from ..model.evidence import Evidence, OverdueError
from . import mesa, module_options

_JOURNAL_LINES = 500
_MOST_COMPOSITORS = 4
# These pass on the X server's lines under their own name.
_LAUNCHERS = ("/usr/libexec/gdm-x-session", "/usr/libexec/gdm-wayland-session")


def describe(boot_id: str, client: int | None, journal_seconds: int = 8) -> Evidence:
    """`client` made a stalled commit or asked for the report, and so counts as a compositor."""
    evidence = Evidence(sections=module_options.parameters())
    for pid, name in list(_compositors())[:_MOST_COMPOSITORS]:
        evidence.details.append(("Compositor", f"{name}, pid {pid}"))
        evidence.extend(mesa.of_process(pid, name))
    evidence.details.sort(key=lambda row: row[0])

    matches = [f"_COMM={name}" for name in journal.COMPOSITORS]
    matches += ["+", *(f"SYSLOG_IDENTIFIER={n}" for n in (*journal.COMPOSITORS, *_LAUNCHERS))]
    matches += ["+", f"_PID={client}"] if client else []
    try:
        found = journal.records(boot_id, matches, _JOURNAL_LINES, journal_seconds)
    except FlightrecError as error:
        evidence.missing.append(f"the compositor's journal lines: {error.cause}")
        if isinstance(error, journal.SlowJournalError):
            raise OverdueError(evidence) from None
        return evidence
    evidence.entries += journal.entries(found)
    return evidence


def _compositors() -> Iterator[tuple[int, str]]:
    for process in sorted(mesa.PROC.glob("[0-9]*"), key=lambda path: int(path.name)):
        if (name := attribute(process / "comm")) in journal.COMPOSITORS:
            yield int(process.name), str(name)
