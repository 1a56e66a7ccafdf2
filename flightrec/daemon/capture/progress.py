"""How far a capture has got, in a form from which the next daemon can carry on."""

import os
import time
from dataclasses import dataclass, field

from ...detect.grouping import Group
from ...model import Json
from ...model.evidence import Evidence
from ...store import clocks

# Where a manifest has this. Only daemons of the same boot read it.
IN_MANIFEST = "capture"


@dataclass
class Progress:
    group: Group
    # Who asked for the incident.
    uid: int | None = None
    # Names the capture before it has a directory, and so an ID.
    key: str = field(default_factory=lambda: os.urandom(8).hex())
    to_wall_time: int = field(default_factory=lambda: time.time_ns() - time.monotonic_ns())
    # For how long the boot had been asleep, which the monotonic clock leaves out.
    slept: int = field(default_factory=clocks.slept)
    is_stored: bool = False
    is_open: bool = True
    times_resumed: int = 0
    # The worth that the incident had when it was last announced.
    announced: int = -1
    # What the source of a signal knew, until it is saved.
    findings: Evidence = field(default_factory=Evidence)
    # What could not be had, by whatever may yet get it.
    missing: dict[str, str] = field(default_factory=dict)
    # The identities of the crash dumps that are this incident's, copied or not.
    dumps: list[str] = field(default_factory=list)
    # For each file of evidence that has been tried, whether its collectors answered in time.
    gathered: dict[str, bool] = field(default_factory=dict)
    # The pid whose Mesa was looked for, and the version that the incident is filed under.
    examined_pid: int | None = None
    mesa: str | None = None
    # The stuck job's key, and its owner's pid and start time.
    stuck_job: list[int] | None = None
    stuck_owner: list[int] | None = None

    def to_json(self) -> Json:
        return vars(self) | {"group": self.group.to_json(), "findings": vars(self.findings)}

    @classmethod
    def from_json(cls, saved: Json | None) -> "Progress | None":
        """Gives None for what another release saved, or what is damaged."""
        fields = dict(saved or {})
        try:
            fields["group"] = Group.from_json(fields["group"])
            fields["findings"] = Evidence.from_json(fields["findings"])
            return cls(**fields)
        except (KeyError, TypeError, ValueError):
            return None
