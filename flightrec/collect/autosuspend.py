"""Lets an idle GPU fall asleep although it is polled.

On xe, each look at the counters starts the autosuspend timer again, and that runs for one second.
So once a GPU is found idle, all meters leave it alone until it has had time to fall asleep.
"""

import time
from contextlib import suppress
from pathlib import Path

from . import gpus

# Two delays, so that there is still a gap when a second process polls in between.
_DELAYS_OF_REST, _MARGIN_SECONDS = 2, 0.5
_BRINK_SECONDS = 0.05


class Pace:
    def __init__(self, device: Path) -> None:
        self._device = device
        self._touched_at = self._rests_until = float("-inf")
        self._have_had_turn: set[str] = set()

    def take_turn(self, meter: str) -> bool:
        """Each meter has one turn between rests. Check afterwards that the GPU is awake."""
        now, delay = time.monotonic(), self._delay()
        if delay is None:
            return True
        if now >= self._rests_until:
            self._have_had_turn.clear()
        if meter in self._have_had_turn:
            return False
        self._have_had_turn.add(meter)
        # Polling at the timer's own period would find the GPU awake just as it falls asleep.
        if abs(to_expiry := self._touched_at + delay - now) < _BRINK_SECONDS:
            time.sleep(to_expiry + _BRINK_SECONDS)
        return True

    def touched(self, meter: str, *, was_busy: bool) -> None:
        self._have_had_turn.add(meter)
        self._touched_at = time.monotonic()
        rest = 0 if was_busy else _DELAYS_OF_REST * (self._delay() or 0) + _MARGIN_SECONDS
        self._rests_until = self._touched_at + rest

    def _delay(self) -> float | None:
        """None if the GPU has no such timer running."""
        power = self._device / "power"
        if gpus.attribute(power / "control") == "auto":
            with suppress(ValueError):
                milliseconds = int(gpus.attribute(power / "autosuspend_delay_ms") or "")
                return milliseconds / 1000 if milliseconds > 0 else None
        return None


_paces: dict[Path, Pace] = {}


def pace_of(device: Path) -> Pace:
    return _paces.setdefault(device, Pace(device))
