"""Talks to the service manager (sd_notify(3), sd_listen_fds(3)).

Without systemd all of this does nothing.
"""

import logging
import os
import re
import socket
from array import array
from pathlib import Path

from .. import children

_FIRST_INHERITED_FD = 3
_ANSWER_SECONDS = 10

log = logging.getLogger(__name__)


class ServiceManager:
    """Notifies systemd, and has it hold descriptors across a restart, though not a stop."""

    def __init__(self) -> None:
        # Removed from the environment, as none of it is for our children.
        environment = os.environ
        self._address = environment.pop("NOTIFY_SOCKET", "")
        names = environment.pop("LISTEN_FDNAMES", "").split(":")
        count = int(environment.pop("LISTEN_FDS", "0"))
        is_ours = environment.pop("LISTEN_PID", "") == str(os.getpid())
        self._inherited = {
            name: fd for fd, name in enumerate(names[:count], _FIRST_INHERITED_FD) if is_ours
        }
        # The names of the descriptors that systemd should hold: now, and when they were last
        # counted.
        self._handed_over = set(self._inherited)
        self._counted: set[str] = set()
        # Sentences for the status, on descriptors that systemd did not keep.
        self.remarks: list[str] = []
        self.watchdog_seconds = int(environment.pop("WATCHDOG_USEC", "0")) / 1e6 or None
        runtime = environment.get("RUNTIME_DIRECTORY")
        self.runtime_directory = Path(runtime) if runtime else None

    def notify(self, message: str, *fds: int) -> None:
        if not self._address:
            return
        address = "\0" + self._address[1:] if self._address[0] == "@" else self._address
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", fds))] if fds else []
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.settimeout(5)
            try:
                connection.sendmsg([message.encode()], rights, 0, address)
            except OSError as error:
                log.warning("cannot reach systemd: %s", error)

    def inherited(self) -> list[str]:
        return list(self._inherited)

    def inherit(self, name: str, fd: int) -> None:
        self.keep(name, fd)
        self._inherited[name] = fd

    def adopt(self, name: str) -> int:
        return self._inherited.pop(name)

    def keep(self, name: str, fd: int) -> None:
        # BPF descriptors poll as errors, for which systemd would drop them.
        self.notify(f"FDSTORE=1\nFDNAME={name}\nFDPOLL=0", fd)
        self._handed_over.add(name)

    def discard(self, name: str) -> None:
        self._handed_over.discard(name)
        self.notify(f"FDSTOREREMOVE=1\nFDNAME={name}")
        if name in self._inherited:
            os.close(self._inherited.pop(name))

    def count_kept(self) -> None:
        """Asks systemd how many descriptors it holds, as it refuses one silently. May block."""
        names = set(self._handed_over)
        if not self._address or names == self._counted:
            return
        try:
            kept = _descriptors_in_store()
        except (OSError, ValueError) as error:
            log.warning("cannot ask systemd what it holds: %s", error)
            self.remarks = [
                "systemd did not say whether it kept the recording's descriptors, "
                "so a restart of the daemon may lose the history"
            ]
            return
        if names != self._handed_over:
            return
        self._counted, self.remarks = names, []
        if kept < len(names):
            self.remarks = [
                f"systemd kept only {kept} of the recording's {len(names)} descriptors, so a "
                "restart of the daemon may lose the history. Look for an SELinux denial, or too "
                "low a FileDescriptorStoreMax="
            ]


def _descriptors_in_store() -> int:
    """Asks for the count. systemd reads notifications first, so none is still on its way."""
    unit = re.search(r"/([^/\n]+\.service)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    if not unit:
        raise ValueError("this process is in no service")
    command = ["systemctl", "show", "--value", "--property=NFileDescriptorStore", "--", unit[1]]
    return int(children.run(command, _ANSWER_SECONDS).text)
