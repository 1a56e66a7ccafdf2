"""Opens what must listen first of all, before the daemon has loaded trio and pyroute2."""

import fcntl
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import FlightrecError, explaining
from ..linux import clock, kernel_log
from ..linux.kernel_log import KernelLog
from .runtime_state import RuntimeState

_NETLINK_KOBJECT_UEVENT = 15
_KERNEL_GROUP = 1
_UEVENT_BACKLOG_BYTES = 4 << 20


def cannot_listen(path: Path, error: OSError) -> FlightrecError:
    return FlightrecError(
        f"cannot listen on {path}: {error.strerror or error}",
        "Run the daemon as root, or set FLIGHTREC_SOCKET to a short path that you can write.",
    )


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Makes this the only daemon of the socket at `path`."""
    try:
        with suppress(FileExistsError):
            path.parent.mkdir()
            path.parent.chmod(0o755)
        lock = path.with_name(f"{path.name}.lock").open("w")
    except OSError as error:
        raise cannot_listen(path, error) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FlightrecError(
                f"another daemon has {path}", "Stop it first: sudo systemctl stop flightrec"
            ) from None
        yield


def open_log(state: RuntimeState) -> KernelLog:
    log = KernelLog()
    # After a restart, what was logged meanwhile is examined: the ring has its history.
    if state.log_sequence is None:
        newest = deque(log.records(clock.stamp_now(state.log_clock)), maxlen=1)
        state.log_sequence = next((line.sequence for line in kernel_log.parse(newest)), None)
    return log


def open_uevents() -> socket.socket:
    """Opens a plain netlink socket, whose events pyroute2 decodes.

    pyroute2's own socket runs an asyncio loop, whose queue trio cannot wait on.
    """
    with explaining("cannot listen for uevents", "Run the daemon outside any sandbox."):
        listener = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_KOBJECT_UEVENT)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UEVENT_BACKLOG_BYTES)
        listener.bind((0, _KERNEL_GROUP))
    return listener
