"""Lets tasks wait for another task to change something."""

from collections.abc import Callable

import trio


class Changes:
    """Wakes every task that is waiting, each time that it is told of a change."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event = trio.Event()

    async def next(self) -> None:
        await self._event.wait()

    async def until(self, is_true: Callable[[], bool]) -> None:
        while not is_true():
            await self.next()
