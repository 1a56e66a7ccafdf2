"""Collects what the journal and pstore kept of a boot that ended without a shutdown."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import FlightrecError
from ..linux import journal
from ..model.evidence import Evidence, Subject
from ..units import KIB

PSTORE = Path("/sys/fs/pstore")
# systemd-pstore moves the records here, early in the next boot.
ARCHIVE = Path("/var/lib/systemd/pstore")

_JOURNAL_STOPPED = "d93fb3c9c24d451a97cea615ce59c00b"
_TELLERS = ("systemd", "systemd-logind", "systemd-sleep", *journal.COMPOSITORS)
_KERNEL_LINES, _OTHER_LINES = 1000, 300
_MOST_RECORDS, _LARGEST_RECORD = 32, 256 * KIB
# A machine with no clock stamps its records with a time before this.
_NO_CLOCK = 365 * 86400


def of_boot(subject: Subject) -> Evidence:
    boot_id, evidence = subject.boot_id, Evidence(sections=dict(_pstore(subject.boot_began)))
    try:
        last = journal.records(boot_id, [], 3)
        kernel = journal.records(boot_id, ["_TRANSPORT=kernel", "SYSLOG_FACILITY=0"], _KERNEL_LINES)
        others = journal.records(boot_id, (f"_COMM={name}" for name in _TELLERS), _OTHER_LINES)
    except FlightrecError as error:
        evidence.missing.append(f"that boot's journal: {error.cause}")
        return evidence
    if not last:
        evidence.missing.append(
            "that boot's journal: it was not kept (see Storage= in journald.conf)"
        )
    evidence.has_shut_down = any(record.get("MESSAGE_ID") == _JOURNAL_STOPPED for record in last)
    evidence.entries += journal.entries(others)
    evidence.late_log += journal.late_log(kernel)
    # Other programs' lines are not for a GPU's bug report, but they show how long the boot lived.
    for entry in journal.entries(last[-1:]):
        evidence.entries.append(
            entry._replace(source="gap", text="the journal ends here", pid=None, detail=None)
        )
    return evidence


def _pstore(began: float) -> Iterator[tuple[str, str]]:
    paths = [*PSTORE.glob("*"), *ARCHIVE.glob("**/*")]
    # The archive has both the parts of a log and, where they can be joined, the whole.
    joined = {path.parent for path in paths if path.name == "dmesg.txt"}
    found = 0
    for path in sorted(paths):
        is_part = path.parent in joined and path.name != "dmesg.txt"
        if is_part or not path.name.startswith(("dmesg", "console")) or path.suffix == ".z":
            continue
        with suppress(OSError), path.open("rb") as file:
            time = path.stat().st_mtime
            if found < _MOST_RECORDS and (
                time >= began or (time < _NO_CLOCK and path.parent == PSTORE)
            ):
                found += 1
                name = path.relative_to(PSTORE if path.parent == PSTORE else ARCHIVE)
                yield (
                    f"pstore {name}",
                    file.read()[-_LARGEST_RECORD:].decode(errors="backslashreplace"),
                )
