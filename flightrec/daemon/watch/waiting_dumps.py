"""Gives an incident to each crash dump that the kernel holds, and whose hang no daemon saw."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from trio.to_thread import run_sync as in_thread

from ...detect.uevents import dump_signal
from ...detect.whole_logs import failures_in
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
    """Looks for dumps as the daemon starts and stops, and after uevents were lost."""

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
    lines: list[tuple[int, str]] = []
    with suppress(FlightrecError), closing(KernelLog()) as log:
        records = (r for r in islice(log.records(), _MOST_LINES) if not r.startswith(b"7,"))
        lines += ((it.stamp, it.text) for it in kernel_log.parse(records) if it.facility == 0)
    for hang in reversed(failures_in(lines)):
        is_recent = lines[-1][0] - hang.latest <= _RECENT_NS
        if (
            hang.verdict.kind == Kind.HANG
            and hang.is_about(signal.driver, signal.device)
            and is_recent
        ):
            return replace(
                signal, outcome=hang.outcome, driver=hang.verdict.driver or signal.driver
            )
    return signal


SOURCE = DumpWatch
