"""Chooses the display servers that collectors look at."""

from ..linux import journal, processes
from ..linux.files import matching
from ..model.evidence import Subject
from ..model.servers import DisplayServer, ServerState, in_order

_MOST_COMPOSITORS = 4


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
