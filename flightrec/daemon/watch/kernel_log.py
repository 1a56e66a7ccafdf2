"""Finds signals in the kernel log."""

import re
from itertools import islice

import trio

from ...detect import attribution, log_lines, subsystems
from ...detect.whole_logs import LogSignals
from ...linux import clock, kernel_log
from ...linux.kernel_log import LEVELS, LogLine
from ...model.servers import Key
from . import Source, Watch

_LINES_AT_A_TIME = 1024
_MOST_BATCHES = 256
_PAUSE_SECONDS = 0.002
# A line this grave may be the machine's last, whichever subsystem it is from.
_CRITICAL = LEVELS.index("crit")
# The kernel names a key's action before it acts, and also answers a key that is turned off.
_SYSRQ = re.compile(r"sysrq: (?!sysrq always enabled|CPU\d)")


class LogWatch(Source):
    """Owns the daemon's place in the kernel log, and examines each line once."""

    def __init__(self, watch: Watch) -> None:
        super().__init__(watch)
        self._lines = LogSignals()

    async def run(self) -> None:
        while self.watch.kernel_log:
            await trio.lowlevel.wait_readable(self.watch.kernel_log.fileno())
            self._examine_next_lines()
            # In a flood, many lines at a time cost far less than each by itself.
            await trio.sleep(_PAUSE_SECONDS)

    async def drain(self) -> None:
        for _ in range(_MOST_BATCHES):
            if not self._examine_next_lines():
                return
            await trio.lowlevel.checkpoint()

    def catch_up(self) -> None:
        self._examine_next_lines()

    def _examine_next_lines(self) -> bool:
        """Returns whether more are waiting."""
        log, state, log_clock = self.watch.kernel_log, self.recorder.state, self.recorder.log_clock
        self.recorder.backends.kernel_has_logged()
        if not log or not (records := list(islice(log.records(), _LINES_AT_A_TIME))):
            return False
        is_newest = len(records) < _LINES_AT_A_TIME
        log_clock.measure(kernel_log.head_of(records[-1]).stamp if is_newest else None)
        # With drm.debug raised nearly all are debug lines, which are never a signal.
        lines = list(kernel_log.parse(r for r in records if not r.startswith(b"7,")))
        clock.place_sleep(log_clock.samples, [line.stamp for line in lines])
        for line in lines:
            if line.sequence <= (state.log_sequence or 0):
                continue
            state.log_sequence = line.sequence
            # The lines after this one have been read, and must not be lost with it.
            with self.watch.tasks.surviving("examining the kernel log"):
                self._examine(line, clock.to_monotonic(line.stamp, log_clock.samples))
        return not is_newest

    def _examine(self, line: LogLine, when: int) -> None:
        text, is_kernels, signal = line.text, line.facility == 0, None
        if is_kernels and _SYSRQ.match(text):
            self.watch.note_press(Key.SYSRQ)
        elif is_kernels and (signal := self._lines.signal_in(text, when)):
            self.incidents.report(attribution.completed(signal))
        if signal or (is_kernels and (line.level <= _CRITICAL or log_lines.is_of_gpu(text))):
            self.recorder.state.graphics_line = line.sequence
        elif not subsystems.of(text):
            self.recorder.state.other_line = line.sequence


SOURCE = LogWatch
