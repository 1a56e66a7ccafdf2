"""The running system, for `dump`."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import trio

from ...model.evidence import Evidence
from ...store import snapshots
from .context import Context


async def capture(context: Context) -> BinaryIO:
    """A snapshot that also has what the drivers and the compositor say."""
    file, moment = await context.recorder.snapshot()
    collectors, is_unsafe = context.collectors, context.recoveries.is_unsafe
    found = devices, clients, surroundings = Evidence(), Evidence(), Evidence()

    async def gather(into: Evidence, collect: Callable[[], Awaitable[Evidence]]) -> None:
        into.extend(await collect())

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(gather, devices, partial(collectors.devices, is_unsafe))
            nursery.start_soon(gather, clients, partial(collectors.clients, is_unsafe))
            nursery.start_soon(
                gather, surroundings, partial(collectors.surroundings, moment.boot_id)
            )
        for more in found[1:]:
            devices.extend(more)
        snapshots.finish(file, replace(moment, evidence=vars(devices)))
    except BaseException:
        file.close()
        raise
    return file
