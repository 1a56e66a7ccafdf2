"""Lets trio wait for a Child, so that the daemon's loop never blocks on one."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import trio

from ..children import Child


@asynccontextmanager
async def started(command: Sequence[str], **options: Any) -> AsyncIterator[Child]:
    """Starts a child, and in the end kills it and gives it a second to die."""
    child = await trio.to_thread.run_sync(partial(Child, command, **options))
    try:
        with child:
            yield child
    finally:
        with trio.CancelScope(deadline=trio.current_time() + 1, shield=True):
            while child.is_alive:
                await trio.sleep(0.005)


async def _read(child: Child) -> None:
    with trio.move_on_after(child.pause):
        await trio.lowlevel.wait_readable(child)
    child.read()


async def finish(child: Child, seconds: float) -> bool:
    """Reads until the child ends or the time is up, and says whether it has ended."""
    with trio.move_on_after(seconds):
        while child.status is None:
            await _read(child)
    return child.status is not None


async def next_output(child: Child, seconds: float) -> bytes | None:
    """Takes the child's next output. That is empty at its end, and None if none comes in time."""
    with trio.move_on_after(seconds):
        while not child.stdout and child.status is None:
            await _read(child)
        output = bytes(child.stdout)
        child.stdout.clear()
        return output
    return None
