"""Defines how far an incident has got, in a form from which the next daemon can carry on.

Only its Record changes it. The runtime state can save it at any moment, ahead of the manifest, and
the next daemon trusts that copy. So it calls evidence saved only once a synced manifest lists it.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from ...detect.grouping import Group
from ...linux import clock
from ...model import codec
from ...model.evidence import Evidence, Subject, Unit
from ...model.incident import Kind, Manifest, Piece, ProcessRole
from ...model.servers import DisplayServer, ServerState
from ...units import SECOND

_ON_SCREEN = (ProcessRole.COMMITTER, ProcessRole.SERVER)


@dataclass
class Progress:
    """Holds all of an incident's state but its files. A manifest has a copy, under `capture`."""

    group: Group
    boot_id: str
    # Who asked for the incident.
    uid: int | None = None
    # Names the incident before it has a directory, and so an ID.
    key: str = field(default_factory=lambda: os.urandom(8).hex())
    to_wall_time: int = field(default_factory=lambda: time.time_ns() - time.monotonic_ns())
    slept: int = field(default_factory=clock.slept)

    # The signature under which the rate limit let it be stored.
    admitted_as: str | None = None
    # If the limit refused it: the key of the incident that counts it, and how much that has of it.
    counted_on: str | None = None
    counted: int = 0
    # Later occurrences that the limit refused.
    repeats: int = 0

    is_stored: bool = False
    is_complete: bool = False
    # Whether a capture is under way.
    is_open: bool = False
    times_resumed: int = 0
    # The severity that the incident had when it was last announced.
    announced: int = -1
    # What the source of a signal knew, until it is saved, and how many files have such findings.
    findings: Evidence = field(default_factory=Evidence)
    findings_saved: int = 0
    # Why each piece of evidence is missing, by the step or the dump that may still supply it.
    missing: dict[str, str] = field(default_factory=dict)
    # The identities of the crash dumps that are this incident's, and of those it has copied whole.
    dumps: list[str] = field(default_factory=list)
    copied_dumps: list[str] = field(default_factory=list)
    # For each collector's file: the occasion that it last ran for, and whether it answered in time.
    collected: dict[str, tuple[str, bool]] = field(default_factory=dict)
    # The snapshot of a long run's latest moment, which the next snapshot replaces.
    provisional_snapshot: int | None = None

    # The version of Mesa that the incident is filed under.
    mesa: str | None = None
    servers: list[DisplayServer] | None = None
    last_frame: int | None = None
    unit: Unit | None = None
    has_process_exited: bool = False
    # By pid, the user of each process that the incident has named.
    process_uids: dict[str, int] = field(default_factory=dict)
    # The stuck job's key, and whether a snapshot has seen that its owner is gone.
    stuck_job: tuple[int, int] | None = None
    has_stuck_owner_exited: bool = False

    @classmethod
    def from_json(cls, saved: object) -> "Progress | None":
        """Gives None for what another release saved, or what is damaged."""
        with suppress(ValueError):
            return codec.decode(cls, saved)
        return None

    def subject(self) -> Subject:
        verdict = self.group.verdict
        is_client = verdict.kind == Kind.REQUESTED or verdict.process_role in _ON_SCREEN
        who = verdict.pid, verdict.process, is_client
        subject = Subject(self.boot_id, *who, self.group.lead.time)
        return replace(subject, servers=self._own_servers(), unit=self.unit, kind=verdict.kind)

    def _own_servers(self) -> list[DisplayServer] | None:
        """Gives the servers, without the details of a crash that is another incident's."""
        crash = self.group.verdict.crash
        return self.servers and [
            replace(server, state=ServerState.GONE, dumps_core=False)
            if server.state == ServerState.CRASHED and not (crash and crash.pid == server.pid)
            else server
            for server in self.servers
        ]

    def manifest(self, pieces: list[Piece]) -> Manifest:
        """Describes the incident as it stands, in a copy that later signals do not change."""
        group, verdict = self.group, self.group.verdict
        is_gone = self.has_process_exited
        is_gone |= verdict.process_role == ProcessRole.INFERRED and self.has_stuck_owner_exited
        return Manifest(
            **vars(verdict),
            time=datetime.fromtimestamp((group.start + self.to_wall_time) / SECOND).astimezone(),
            boot_id=self.boot_id,
            monotonic_time=group.start,
            slept=self.slept,
            latest_signal_time=group.latest,
            lead_signal_time=group.lead.time,
            last_frame=self.last_frame,
            kernel=os.uname().release,
            mesa=self.mesa,
            uid=self.uid,
            process_uid=self.process_uids.get(str(verdict.pid)),
            has_process_exited=is_gone and verdict.kind != Kind.REQUESTED,
            stuck_job=self.stuck_job,
            repeats=self.repeats,
            pieces=pieces,
            missing=list(self.missing.values()),
            is_complete=self.is_complete,
            capture=codec.to_json(self),
        )
