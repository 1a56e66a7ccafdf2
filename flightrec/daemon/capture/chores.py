"""Runs the parts of one capture, so that none that fails costs another."""

from collections.abc import Awaitable, Callable

import trio

from .record import Record

# A machine that refused a child or a thread usually has one again after this long.
SECOND_TRY_SECONDS = 0.5

Work = Callable[[], Awaitable[object]]


class Chores:
    """Runs a capture's steps, and knows which of them are running beside the main ones."""

    def __init__(self, record: Record, nursery: trio.Nursery) -> None:
        self._record, self._nursery = record, nursery
        self._running: list[object] = []

    @property
    def are_done(self) -> bool:
        return not self._running

    def has(self, key: object) -> bool:
        return key in self._running

    async def do(self, what: str, work: Work) -> bool:
        """Tries a step twice, and says whether it worked. If not, the report says what is missing.

        A step must therefore skip what it has already saved.
        """
        for is_second_try in (False, True):
            if is_second_try:
                await trio.sleep(SECOND_TRY_SECONDS)
            with self._record.step(what):
                await work()
                return True
        return False

    def start(self, key: object, work: Work) -> None:
        """Starts something beside the steps. The capture stays open until it has ended."""

        async def run() -> None:
            try:
                with self._record.step("some of the evidence"):
                    await work()
            finally:
                self._running.remove(key)
                self._record.changes.notify()

        self._running.append(key)
        self._nursery.start_soon(run)
