"""Captures the running system, for `dump`."""

from dataclasses import replace
from typing import BinaryIO

import trio

from ...collect.table import COLLECTORS, Collector, When
from ...model.evidence import Evidence, Subject
from ...store import snapshots
from .context import Context


async def capture(context: Context) -> BinaryIO:
    """Gives a snapshot that also has what the drivers and the compositor say."""
    file, info = await context.recorder.snapshot()
    found = {c: Evidence() for c in COLLECTORS if c.when in (When.AFTER_RESET, When.EACH_AFTERMATH)}

    async def gather(collector: Collector) -> None:
        found[collector] = await context.collectors.run(collector, Subject(info.boot_id))

    try:
        async with trio.open_nursery() as nursery:
            for collector in found:
                nursery.start_soon(gather, collector)
        evidence = Evidence()
        for part in found.values():
            evidence.extend(part)
        snapshots.finish(file, replace(info, evidence=evidence))
    except BaseException:
        file.close()
        raise
    return file
