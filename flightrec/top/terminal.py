"""Finds the process that draws this terminal."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..linux import processes

_PTY_MAJORS = range(136, 144)
# These can put a pty of their own between a command and the terminal that they run in.
_RELAYS = {"sudo", "sudo-rs", "su", "runuser", "doas", "script"}
# These show their ptys through a client, which is no ancestor.
_SERVERS = ("tmux", "screen", "zellij", "sshd", "dropbear", "mosh-server")


class Terminal(NamedTuple):
    pid: int | None = None
    name: str = ""
    why_unknown: str = ""


def find(pid: int) -> Terminal:
    """Finds the emulator: the nearest ancestor outside the pty. The compositor is further up."""
    tty = 0
    for ancestor, process in _ancestors(pid):
        if not tty or process.tty == tty or process.name in _RELAYS:
            tty = process.tty
        elif os.major(tty % 2**32) not in _PTY_MAJORS:
            break
        elif process.name.lower().startswith(_SERVERS):
            return _unknown(f"it cannot be found from under {process.name.partition(':')[0]}")
        elif ancestor != 1 and _may_hold_a_pty(ancestor):
            return Terminal(ancestor, process.name)
        else:
            break
    return _unknown("no terminal emulator is among this command's ancestors")


def _unknown(reason: str) -> Terminal:
    return Terminal(why_unknown=f"the terminal is not hidden: {reason}. Name it with --exclude")


def _ancestors(pid: int) -> Iterator[tuple[int, processes.Stat]]:
    while pid and (process := processes.stat(pid)):
        yield pid, process
        pid = process.parent


def _may_hold_a_pty(pid: int) -> bool:
    """Tells whether a process may have a pty master. The adopter of an orphaned shell has none."""
    try:
        descriptors = list((processes.PROC / f"{pid}/fd").iterdir())
    except OSError:
        # As with an xterm that is setgid.
        return True
    for descriptor in descriptors:
        with suppress(OSError):
            if descriptor.readlink().name == "ptmx":
                return True
    return False
