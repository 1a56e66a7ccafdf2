"""Runs child processes that can be given up on.

Whatever may block in a GPU's driver is done by a child. Even SIGKILL may not end that child, so
nothing here waits for one to die. daemon/children.py lets trio wait for a Child.
"""

import math
import os
import select
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Self

# From here, `python -m` finds the very package that is running.
PACKAGE_PARENT = Path(__file__).parents[1]

_unreaped: set[Popen[bytes]] = set()


def module_command(module: str, *arguments: str) -> list[str]:
    """Gives the command that runs a module of flightrec, with PACKAGE_PARENT as its directory."""
    return [sys.executable, "-m", f"flightrec.{module}", *arguments]


class Child:
    """Holds a process and its output so far.

    Its fileno() is readable when read() has work to do.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        """Takes Popen's options, and raises OSError if the program cannot be started."""
        options = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, **options}
        self._process: Popen[bytes] = Popen(command, **options)
        self._kill = os.killpg if "process_group" in options else os.kill
        self.pid = self._process.pid
        self.stdout, self.stderr = bytearray(), bytearray()
        # None until it has exited and all of its output is read.
        self.status: int | None = None
        # How long to wait before read(). An exit after the last output wakes nobody.
        self.pause = math.inf
        self._epoll = select.epoll()
        pipes = ((self._process.stdout, self.stdout), (self._process.stderr, self.stderr))
        self._open = {pipe.fileno(): output for pipe, output in pipes if pipe}
        for fd in self._open:
            self._epoll.register(fd, select.EPOLLIN)
        self.read()

    def fileno(self) -> int:
        return self._epoll.fileno()

    def read(self) -> None:
        """Takes the output that is ready, and never blocks."""
        for fd, _ in self._epoll.poll(0):
            if data := os.read(fd, 1 << 16):
                self._open[fd] += data
            else:
                self._epoll.unregister(fd)
                del self._open[fd]
        if not self._open:
            self.status = self._process.poll()
            self.pause = 0.0005 if self.pause == math.inf else min(2 * self.pause, 0.5)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def complaints(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def failure(self) -> str | None:
        """Says why it failed, by the end of its last complaint, as in "head: FILE: REASON"."""
        if not self.status:
            return None
        return self.complaints.strip().rpartition(": ")[2] or f"it ended with status {self.status}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_alive:
            with suppress(ProcessLookupError):
                self._kill(self.pid, signal.SIGKILL)
            _unreaped.add(self._process)
        self._epoll.close()
        for pipe in filter(None, (self._process.stdout, self._process.stderr)):
            pipe.close()
        _unreaped.difference_update([p for p in list(_unreaped) if p.poll() is not None])


def wait(children: Sequence[Child], seconds: float) -> None:
    """Waits until one of these may have news, for no longer than that, and reads it."""
    poll = select.poll()
    for child in children:
        poll.register(child, select.POLLIN)
    poll.poll(1000 * min(seconds, *(child.pause for child in children)))
    for child in children:
        child.read()


def run(command: Sequence[str], seconds: float, **options: Any) -> Child:
    """Runs a child until it ends, or else kills it at the deadline and leaves its status None."""
    deadline = time.monotonic() + seconds
    with Child(command, **options) as child:
        while child.status is None and (left := deadline - time.monotonic()) > 0:
            wait([child], left)
    return child
