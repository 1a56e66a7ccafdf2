"""Captures the running system, for `dump`, `check` and the boot's record."""

from collections.abc import Iterable
from dataclasses import replace
from typing import BinaryIO

import trio

from ...collect.table import OF_THE_PRESENT, Collector
from ...model.evidence import Evidence, Findings, Subject
from ...store import snapshots
from .context import Context


async def capture(
    context: Context, collectors: Iterable[Collector] = OF_THE_PRESENT
) -> tuple[BinaryIO, list[Findings]]:
    """Gives a snapshot that also has what the collectors find, and says what each has."""
    file, info = await context.recorder.snapshot()
    try:
        found = await _run(context, collectors, 1)
        snapshots.finish(file, replace(info, evidence=_added_up(found.values())))
    except BaseException:
        file.close()
        raise
    failing = context.collectors.failing
    return file, [Findings.of(it.title, found[it], has_failed=it in failing) for it in found]


async def gather(context: Context, collectors: Iterable[Collector], patience: int = 1) -> Evidence:
    return _added_up((await _run(context, collectors, patience)).values())


async def _run(
    context: Context, collectors: Iterable[Collector], patience: int
) -> dict[Collector, Evidence]:
    """Runs the collectors side by side, and gives what they find in their order."""
    recorder = context.recorder
    subject = Subject(recorder.boot_id, servers=recorder.servers.current(), patience=patience)
    found = {collector: Evidence() for collector in collectors}

    async def run(collector: Collector) -> None:
        found[collector] = await context.collectors.run(collector, subject)

    async with trio.open_nursery() as nursery:
        for collector in found:
            nursery.start_soon(run, collector)
    return found


def _added_up(parts: Iterable[Evidence]) -> Evidence:
    evidence = Evidence()
    for part in parts:
        evidence.extend(part)
    return evidence
