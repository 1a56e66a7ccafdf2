"""Gives an incident to each crash dump that the kernel holds, and whose hang no daemon saw."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from trio.to_thread import run_sync as in_thread

from ...detect import log_lines
from ...detect.grouping import Group
from ...detect.uevents import dump_signal
from ...errors import FlightrecError
from ...linux import kernel_log
from ...linux.crash_dumps import CrashDump
from ...linux.kernel_log import KernelLog
from ...model.incident import Kind
from ...model.signals import Signal
from ...units import SECOND
from . import Source

# A little longer than the kernel keeps a devcoredump.
_RECENT_NS = 360 * SECOND
# Ends the reading of a log that keeps flooding.
_MOST_LINES = 200_000


class DumpWatch(Source):
    async def drain(self) -> None:
        for dump, identity in await self.incidents.context.dumps.waiting():
            if not self.incidents.accounts_for(dump, identity):
                signal = await in_thread(_signal_of, dump, time.monotonic_ns())
                if not self.incidents.accounts_for(dump, identity):
                    self.incidents.report(signal)


def _signal_of(dump: CrashDump, now: int) -> Signal:
    """Takes the outcome from the kernel log, since the GPU may be dead or still in its reset."""
    text = f"the kernel held a {dump.type} of a hang that flightrec did not see happen"
    signal = dump_signal(dump, text, now)
    hang, newest = Group.of(replace(signal, time=0)), 0
    with suppress(FlightrecError), closing(KernelLog()) as log:
        records = islice(log.records(), _MOST_LINES)
        for line in kernel_log.parse(r for r in records if not r.startswith(b"7,")):
            newest = line.stamp
            logged = line.facility == 0 and log_lines.signal_in(line.text, line.stamp)
            if logged and logged.kind == Kind.HANG and hang.is_about(logged.driver, logged.device):
                hang.add(logged)
    if not hang.outcome or newest - hang.latest > _RECENT_NS:
        return signal
    return replace(signal, outcome=hang.outcome, driver=hang.verdict.driver)


SOURCE = DumpWatch
