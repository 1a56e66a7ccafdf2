"""Other users' processes, and a daemon that is held up."""

import os
import signal
from contextlib import contextmanager

from flightrec import client

STRANGER, COMPOSITOR = 54321, 54322
SUDO = ["sudo"] if os.geteuid() else []


def as_user(uid, socket_path, *command):
    socket_path.parent.chmod(0o755)
    setpriv = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    return [*SUDO, *setpriv, "env", f"FLIGHTREC_SOCKET={socket_path}", *command]


@contextmanager
def stopped(daemon):
    client.status()
    daemon.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.pid, os.WUNTRACED)
    try:
        yield
    finally:
        daemon.send_signal(signal.SIGCONT)
