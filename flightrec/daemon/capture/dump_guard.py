"""Says when a crash dump must not be read, and keeps its GPU awake until it has been.

A driver's file in drivers/ says whether reading its dump touches the GPU.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from ... import drivers
from ...errors import FlightrecError
from ...linux import gpus
from ...linux.crash_dumps import DEVCOREDUMP, CrashDump
from ...linux.files import attribute
from ...model.incident import Verdict
from ...model.outcomes import State
from ..threads import in_abandonable_thread
from .context import Context

KALLSYMS = Path("/proc/kallsyms")
# Nothing announces a change of power state.
_POLL_SECONDS = 0.25
_SETTING_SECONDS = 5


class Obstacle(NamedTuple):
    reason: str
    # Whether it usually clears within seconds.
    is_passing: bool


_BY_STATE = {
    State.DEAD: Obstacle("the GPU has not recovered", False),
    State.RESETTING: Obstacle("the GPU's reset has not ended", True),
    State.UNKNOWN: Obstacle("the GPU may be resetting", True),
}


class DumpGuard:
    """Watches over the reading of one dump, and owns the setting that keeps its GPU awake."""

    def __init__(self, dump: CrashDump, verdict: Verdict, context: Context) -> None:
        self._dump = dump
        names = dump.gpu.driver, verdict.driver
        self._symbol = max(drivers.named(name).harmless_dump_symbol or "" for name in names)
        self._recoveries, self._settings = context.recoveries, context.recorder.backends.settings
        self._device = (dump.path.parent / "failing_device").resolve()
        self._control = self._device / "power/control"
        self._is_fixed: bool | None = None
        self._is_holding = False

    async def obstacle(self) -> Obstacle | None:
        """Gives what forbids reading now."""
        if not self._may_touch_gpu():
            return None
        await self._keep_awake()
        if self._is_fixed is None and self._present_obstacle():
            # Searching the kernel's symbols takes some tenths of a second, so it is done only once
            # something is in the way.
            self._is_fixed = await in_abandonable_thread(_kernel_has, self._symbol)
        return self._present_obstacle()

    def _may_touch_gpu(self) -> bool:
        return bool(self._symbol) and self._dump.type == DEVCOREDUMP and not self._is_fixed

    def _present_obstacle(self) -> Obstacle | None:
        if not self._may_touch_gpu():
            return None
        if obstacle := _BY_STATE.get(self._recoveries.state_of(self._dump.gpu)):
            return obstacle
        reason = gpus.why_not_awake(self._device)
        return Obstacle(reason, False) if reason else None

    async def next_change(self) -> None:
        """Returns when an obstacle may have come or gone."""
        with trio.move_on_after(_POLL_SECONDS):
            await self._recoveries.news.next()

    async def next_obstacle(self) -> Obstacle:
        """Watches over a read. It errs on the side of stopping, as it must not be slow."""
        while not (obstacle := self._present_obstacle()):
            await self.next_change()
        return obstacle

    async def _keep_awake(self) -> None:
        """Keeps an idle GPU from falling asleep before the copy ends. It wakes none."""
        is_dead = self._recoveries.state_of(self._dump.gpu) == State.DEAD
        if self._is_holding or is_dead or gpus.why_not_awake(self._device):
            return
        if attribute(self._control) == "auto":
            self._is_holding = True
            with suppress(OSError, FlightrecError), trio.move_on_after(_SETTING_SECONDS):
                await in_abandonable_thread(self._settings.set, self._control, "on")

    async def aclose(self) -> None:
        """Lets the GPU sleep again. If the daemon ends first, that is undone all the same."""
        if self._is_holding:
            with trio.move_on_after(_SETTING_SECONDS):
                await in_abandonable_thread(self._settings.restore, self._control)


def _kernel_has(symbol: str) -> bool:
    wanted = f" {symbol}".encode()
    with suppress(OSError), KALLSYMS.open("rb") as symbols:
        return any(wanted in line for line in symbols)
    return False
