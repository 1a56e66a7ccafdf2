"""Receives the daemon's samples in a thread, so that the view never waits for them."""

import threading
from collections.abc import Callable
from queue import Queue
from typing import BinaryIO, cast

from .. import client
from ..errors import FlightrecError
from .sample import Sample, decode

# Beyond this, a reader that has stopped holds the sampler up, and memory does not grow.
_MOST_WAITING = 16


class Feed:
    def __init__(self, interval: float, no_redact: bool) -> None:
        # Called in the thread, once there is something for next() to give or raise.
        self.on_arrival: Callable[[], object] = lambda: None
        self._request = {"command": "top", "interval": interval, "no_redact": no_redact}
        self._arrivals: Queue[Sample | Exception] = Queue(_MOST_WAITING)
        self._partial_line = b""
        threading.Thread(target=self._receive, daemon=True).start()

    def is_ready(self) -> bool:
        return not self._arrivals.empty()

    def next(self) -> Sample:
        arrival = self._arrivals.get()
        if isinstance(arrival, Exception):
            raise arrival
        return arrival

    def write(self, chunk: bytes) -> None:
        *lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
        for line in lines:
            try:
                self._deliver(decode(line))
            except (TypeError, ValueError):
                raise FlightrecError(
                    "the daemon's samples are not in the form that this command knows",
                    "If flightrec was upgraded, run: sudo systemctl restart flightrec",
                ) from None

    def _receive(self) -> None:
        try:
            client.call(self._request, cast(BinaryIO, self))
            raise FlightrecError(
                "the daemon stopped sampling", "Try again, and see: journalctl -u flightrec"
            )
        except Exception as error:
            self._deliver(error)

    def _deliver(self, arrival: Sample | Exception) -> None:
        self._arrivals.put(arrival)
        self.on_arrival()
