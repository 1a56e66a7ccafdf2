"""Says when a crash dump must not be read, and keeps its GPU awake until it has been.

From about Linux 6.10 to 7.0, every read of amdgpu's dump fetches each ring's pointers, some of
them from registers. It takes no reset lock and no runtime PM reference.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio
from trio.to_thread import run_sync as in_thread

from ...detect.grouping import Verdict
from ...errors import FlightrecError
from ...linux import gpus
from ...linux.crash_dumps import DEVCOREDUMP, CrashDump
from ...model.outcomes import State
from .context import Context

KALLSYMS = Path("/proc/kallsyms")
# Came with commit 4bbba79a7f1d, since which the dump is formatted once and then read from memory.
_SYMBOL_OF_THE_FIX = b" amdgpu_devcoredump_deferred_work"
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
    def __init__(self, dump: CrashDump, verdict: Verdict, context: Context) -> None:
        self._dump, self._verdict = dump, verdict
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
            # Only now, as the search takes the kernel some tenths of a second.
            self._is_fixed = await in_thread(_kernel_has_the_fix, abandon_on_cancel=True)
        return self._present_obstacle()

    def _may_touch_gpu(self) -> bool:
        is_amdgpu = "amdgpu" in (self._dump.gpu.driver, self._verdict.driver)
        return self._dump.type == DEVCOREDUMP and is_amdgpu and not self._is_fixed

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
            await self._recoveries.next_news()

    async def next_obstacle(self) -> Obstacle:
        """Watches over a read. It errs on the side of stopping, as it must not be slow."""
        while not (obstacle := self._present_obstacle()):
            await self.next_change()
        return obstacle

    async def _keep_awake(self) -> None:
        """An idle GPU would fall asleep long before the copy ends. One that sleeps is not woken."""
        is_dead = self._recoveries.state_of(self._dump.gpu) == State.DEAD
        if self._is_holding or is_dead or gpus.why_not_awake(self._device):
            return
        if gpus.attribute(self._control) == "auto":
            self._is_holding = True
            with suppress(OSError, FlightrecError), trio.move_on_after(_SETTING_SECONDS):
                await in_thread(self._settings.set, self._control, "on", abandon_on_cancel=True)

    async def aclose(self) -> None:
        """Lets the GPU sleep again. If the daemon ends first, its settings does that."""
        if self._is_holding:
            with trio.move_on_after(_SETTING_SECONDS):
                await in_thread(self._settings.restore, self._control, abandon_on_cancel=True)


def _kernel_has_the_fix() -> bool:
    with suppress(OSError), KALLSYMS.open("rb") as symbols:
        return any(_SYMBOL_OF_THE_FIX in line for line in symbols)
    return False
