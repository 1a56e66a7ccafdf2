"""Lets an idle GPU fall asleep although it is polled.

On xe, each look at the counters starts the autosuspend timer again, and that runs for one second.
So once a GPU is found idle, it is left alone until it has had time to fall asleep.
"""

import time
from contextlib import suppress
from pathlib import Path

from .files import attribute

# Two delays, so that there is still a gap when a second process polls in between.
_DELAYS_OF_REST, _MARGIN_SECONDS = 2, 0.5
_BRINK_SECONDS = 0.05
# Three or more processes could fill each other's rests. So all of them also rest at the end of each
# round of this many rests, by the clock that they share.
_RESTS_IN_A_ROUND = 4


class Pace:
    def __init__(self, device: Path) -> None:
        self._device = device
        self._touched_at = float("-inf")
        self._was_busy = False

    def take_turn(self) -> bool:
        """Says whether the GPU may be looked at now. Check afterwards that it is awake."""
        now, delay = time.monotonic(), self._delay()
        if delay is None:
            return True
        if not self._was_busy and self._is_resting(now, delay):
            return False
        # Polling at the timer's own period would find the GPU awake just as it falls asleep.
        if abs(to_expiry := self._touched_at + delay - now) < _BRINK_SECONDS:
            time.sleep(to_expiry + _BRINK_SECONDS)
        return True

    def touched(self, *, was_busy: bool) -> None:
        self._touched_at, self._was_busy = time.monotonic(), was_busy

    def _is_resting(self, now: float, delay: float) -> bool:
        rest = _DELAYS_OF_REST * delay + _MARGIN_SECONDS
        whole_round, untouched = _RESTS_IN_A_ROUND * rest, now - self._touched_at
        is_end_of_round = -now % whole_round < delay + _MARGIN_SECONDS
        # A process that polls once a round might otherwise never have a turn.
        return untouched < (whole_round if is_end_of_round else rest)

    def _delay(self) -> float | None:
        """Gives the seconds of the autosuspend timer, or None if the GPU has none running."""
        power = self._device / "power"
        if attribute(power / "control") == "auto":
            with suppress(ValueError):
                milliseconds = int(attribute(power / "autosuspend_delay_ms") or "")
                return milliseconds / 1000 if milliseconds > 0 else None
        return None


_paces: dict[Path, Pace] = {}


def pace_of(device: Path) -> Pace:
    return _paces.setdefault(device, Pace(device))
