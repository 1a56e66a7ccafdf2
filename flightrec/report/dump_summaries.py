"""Summarises an incident's crash dumps, in a child.

They are read when a report is made, and not while the evidence is saved, so a capture that the
power button cut short has a summary too.
"""

from pathlib import Path

from .. import children
from ..inspect.dumps import recognition
from ..inspect.dumps.summary import Summary
from ..model import codec
from ..units import KIB

SECONDS = 60

_HEAD_BYTES = 64 * KIB


def summary_of(path: Path) -> Summary | None:
    """Gives None for a dump of a kind that flightrec does not read."""
    with path.open("rb", buffering=0) as file:
        if not recognition.has_dump(file.read(_HEAD_BYTES)):
            return None
        file.seek(0)
        command, here = children.module_command("inspect.dumps"), children.PACKAGE_PARENT
        child = children.run(command, SECONDS, cwd=here, stdin=file, process_group=0)
    if child.status is None:
        return Summary(failure=f"no answer within {SECONDS} s")
    try:
        return codec.parse(Summary, child.text)
    except ValueError:
        return Summary(failure=f"its reader ended with status {child.status}")
