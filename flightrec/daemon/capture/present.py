"""Captures the running system, for `dump` and for the boot's record."""

from collections.abc import Iterable
from dataclasses import replace
from typing import BinaryIO

import trio

from ...collect.table import OF_THE_PRESENT, Collector
from ...model.evidence import Evidence, Subject
from ...store import snapshots
from .context import Context


async def capture(context: Context) -> BinaryIO:
    """Gives a snapshot that also has what the drivers and the compositor say."""
    file, info = await context.recorder.snapshot()
    try:
        snapshots.finish(file, replace(info, evidence=await gather(context, OF_THE_PRESENT)))
    except BaseException:
        file.close()
        raise
    return file


async def gather(context: Context, collectors: Iterable[Collector], patience: int = 1) -> Evidence:
    """Runs the collectors side by side, and adds up what they find in their order."""
    recorder = context.recorder
    subject = Subject(recorder.boot_id, servers=recorder.servers.current(), patience=patience)
    found = {collector: Evidence() for collector in collectors}

    async def run(collector: Collector) -> None:
        found[collector] = await context.collectors.run(collector, subject)

    async with trio.open_nursery() as nursery:
        for collector in found:
            nursery.start_soon(run, collector)
    evidence = Evidence()
    for part in found.values():
        evidence.extend(part)
    return evidence
