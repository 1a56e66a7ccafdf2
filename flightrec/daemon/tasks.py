"""Keeps one part's failure from ending a capture or the daemon.

A machine in trouble refuses children, threads, memory and writes at any moment. So every step of a
capture, source of signals and task in the background runs within surviving().
"""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import trio

from ..errors import FlightrecError

# A task that keeps failing is started again less and less often, down to once in this long.
_LONGEST_PAUSE_SECONDS = 60

log = logging.getLogger(__name__)


@contextmanager
def surviving(what: str, failures: dict[str, str]) -> Iterator[None]:
    """Logs whatever goes wrong within, and notes it in `failures` until `what` next succeeds."""
    try:
        yield
    except* Exception as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if failures.get(what) != (sentence := f"{what}: {_reason(error)}"):
            is_a_bug = not isinstance(error, OSError | FlightrecError)
            log.warning("failed at %s", sentence, exc_info=error if is_a_bug else None)
        failures[what] = sentence
    else:
        failures.pop(what, None)


def _reason(error: BaseException) -> str:
    if isinstance(error, FlightrecError):
        return error.cause
    return (isinstance(error, OSError) and error.strerror) or repr(error)


class Tasks:
    """Runs the daemon's work in the background. The status shows what is in `failures`."""

    def __init__(self, nursery: trio.Nursery, failures: dict[str, str]) -> None:
        self._nursery, self._failures = nursery, failures

    def surviving(self, what: str) -> AbstractContextManager[None]:
        return surviving(what, self._failures)

    def start(self, what: str, work: Callable[..., Awaitable[object]], *arguments: object) -> None:
        async def run() -> None:
            with self.surviving(what):
                await work(*arguments)

        self._nursery.start_soon(run, name=what)

    def keep_running(self, what: str, work: Callable[[], Awaitable[object]]) -> None:
        """Starts work that should last as long as the daemon, and again whenever it fails."""

        async def run() -> None:
            pause = 0.1
            while True:
                with self.surviving(what):
                    await work()
                    return
                await trio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
                self._failures.pop(what, None)

        self._nursery.start_soon(run, name=what)
