"""A request for something from the store, after its access was checked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Query:
    command: str
    id: str | None = None
    json: bool = False
    summary: bool = False
    all: bool = False
    # Of the present alone, with no incident.
    now: bool = False
    since: float | None = None
    boot: int | None = None
    redact: bool = True
    raw_dumps: bool = False
