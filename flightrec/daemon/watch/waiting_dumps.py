"""Makes a signal of a crash dump whose hang no daemon saw happen."""

from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from ...detect import log_lines
from ...detect.grouping import Group
from ...detect.uevents import dump_signal
from ...errors import FlightrecError
from ...linux import kernel_log
from ...linux.crash_dumps import CrashDump
from ...linux.kernel_log import KernelLog
from ...model.signals import Signal
from ...units import SECOND

# A little longer than the kernel keeps a devcoredump.
_RECENT_NS = 360 * SECOND
# Ends the reading of a log that keeps flooding.
_MOST_LINES = 200_000


def signal_of(dump: CrashDump, now: int) -> Signal:
    """Takes the outcome from the kernel log, since the GPU may be dead or still in its reset."""
    text = f"the kernel held a {dump.type} of a hang that flightrec did not see happen"
    signal = dump_signal(dump, text, now)
    hang, newest = Group(replace(signal, time=0)), 0
    with suppress(FlightrecError), closing(KernelLog()) as log:
        records = islice(log.records(), _MOST_LINES)
        for line in kernel_log.parse(r for r in records if not r.startswith(b"7,")):
            newest = line.stamp
            logged = line.facility == 0 and log_lines.signal_in(line.text, line.stamp)
            if logged and logged.kind == "hang" and hang.is_about(logged.driver, logged.device):
                hang.add(logged)
    if not hang.outcome or newest - hang.latest > _RECENT_NS:
        return signal
    return replace(signal, outcome=hang.outcome, driver=hang.verdict.driver)
