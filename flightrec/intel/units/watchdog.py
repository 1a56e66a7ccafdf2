"""Runs a generator in a child that the kernel kills unless its items keep being asked for.

A process cannot act on SIGSTOP, a debugger or a frozen cgroup, and so cannot be trusted to let go
of a file. A timer that sends SIGKILL needs nothing of it, whichever of the two is stopped.
"""

import ctypes
import os
import signal
import struct
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from ...errors import FlightrecError

SECONDS = 1

_Argument = TypeVar("_Argument")
_Item = TypeVar("_Item")
# struct sigevent, for SIGEV_SIGNAL, and a struct itimerspec that does not repeat.
_KILL = struct.pack("Pii", 0, signal.SIGKILL, 0).ljust(64, b"\0")
_TIMEOUT = struct.pack("4l", 0, 0, SECONDS, 0)


@contextmanager
def guarded(
    work: Callable[[_Argument], Generator[_Item, None, None]],
) -> Iterator[Callable[[_Argument], Generator[_Item, None, None]]]:
    """Yields a proxy that runs `work` in the child. Its items end early if the watchdog fires.

    No item may be None. One child serves every call, as a fork for each would leave gaps.
    """
    child: _Child | None = None

    def call(argument: _Argument) -> Generator[_Item, None, None]:
        nonlocal child
        child = child or _Child(work)
        try:
            child.pipe.send(argument)
            while (item := child.pipe.recv()) is not None:
                if isinstance(item, FlightrecError):
                    raise item
                yield item
                child.pipe.send(None)
        except BaseException as error:
            status, child = child.end(), None
            if not isinstance(error, EOFError | OSError):
                raise
            if status != -signal.SIGKILL:
                raise FlightrecError(
                    f"the process that reads the registers ended with status {status}",
                    "If the GPU has failed, run `flightrec dump` for a report.",
                ) from None

    try:
        yield call
    finally:
        if child:
            child.end()


class _Child:
    def __init__(self, work: Callable[[_Argument], Iterator[_Item]]) -> None:
        self.pipe, theirs = Pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                self.pipe.close()
                _serve(work, theirs)
            finally:
                os._exit(1)
        theirs.close()

    def end(self) -> int:
        """Kills the child, and returns its status once the kernel has closed its files."""
        os.kill(self._pid, signal.SIGKILL)
        self.pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


def _serve(work: Callable[[_Argument], Iterator[_Item]], pipe: Connection) -> None:
    # The terminal's signals reach both processes, and are the parent's to act on.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
    if libc.timer_create(time.CLOCK_MONOTONIC, _KILL, ctypes.byref(timer)):
        return
    while True:
        libc.timer_settime(timer, 0, _TIMEOUT, None)
        argument = pipe.recv()
        libc.timer_settime(timer, 0, _TIMEOUT, None)
        try:
            for item in work(argument):
                pipe.send(item)
                pipe.recv()
                libc.timer_settime(timer, 0, _TIMEOUT, None)
        except FlightrecError as error:
            pipe.send(error)
        else:
            pipe.send(None)
