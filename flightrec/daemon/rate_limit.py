"""Limits how often something may happen, with token buckets."""

from collections.abc import Hashable

import trio


class RateLimit:
    """Allows `burst` at once for each key, and then one in `seconds_each`."""

    def __init__(self, burst: int, seconds_each: float) -> None:
        self._burst, self._seconds_each = burst, seconds_each
        # When each key's bucket will be full again.
        self._full_at: dict[Hashable, float] = {}

    def spend(self, key: Hashable, amount: float = 1) -> float:
        """Returns 0 if that was allowed, and otherwise the seconds until it will be."""
        now = trio.current_time()
        self._full_at = {other: time for other, time in self._full_at.items() if time > now}
        full_at = self._full_at.get(key, now) + amount * self._seconds_each
        wait = full_at - now - self._burst * self._seconds_each
        if wait > 1e-6:
            return wait
        self._full_at[key] = full_at
        return 0
