"""Defines the one kind of failure that is shown to people without a traceback."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class FlightrecError(Exception):
    """Says what went wrong, and what to do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"

    def to_json(self) -> dict[str, str]:
        return {"cause": self.cause, "remedy": self.remedy}


class NoDaemonError(FlightrecError):
    """Says that nothing listens on the socket."""


@contextmanager
def explaining(failure: str, remedy: str) -> Iterator[None]:
    """Turns an OSError into a FlightrecError whose cause is `failure` and the system's reason."""
    try:
        yield
    except OSError as error:
        raise FlightrecError(f"{failure}: {error.strerror}", remedy) from None


def require_root(action: str) -> None:
    if os.geteuid():
        raise FlightrecError(f"{action} needs root", "Run this with sudo.")
