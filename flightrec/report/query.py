"""Defines a request for something from the store, after its access was checked."""

import time
from dataclasses import dataclass, field

from ..units import SECOND


@dataclass(frozen=True)
class Query:
    """Says what is wanted and who for. The daemon hands it to its child as JSON."""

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
    # The uid of whoever asked, or None for root and the group, who may read everything.
    reader: int | None = None
    # A machine in trouble can take longer to answer than the span that was asked for.
    asked_at: int = field(default_factory=time.time_ns)

    @property
    def earliest(self) -> int | None:
        """Gives the wall time at which timelines start."""
        return None if self.since is None else self.asked_at - int(self.since * SECOND)
