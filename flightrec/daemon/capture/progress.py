"""Holds how far a capture has got, in a form from which the next daemon can carry on."""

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
    group: Group
    boot_id: str
    # Who asked for the incident.
    uid: int | None = None
    # Names the capture before it has a directory, and so an ID.
    key: str = field(default_factory=lambda: os.urandom(8).hex())
    to_wall_time: int = field(default_factory=lambda: time.time_ns() - time.monotonic_ns())
    slept: int = field(default_factory=clock.slept)
    is_stored: bool = False
    is_complete: bool = False
    is_open: bool = True
    times_resumed: int = 0
    # The severity that the incident had when it was last announced.
    announced: int = -1
    # What the source of a signal knew, until it is saved.
    findings: Evidence = field(default_factory=Evidence)
    # What could not be had, by whatever may yet get it.
    missing: dict[str, str] = field(default_factory=dict)
    # The identities of the crash dumps that are this incident's, copied or not.
    dumps: list[str] = field(default_factory=list)
    # For each file of evidence that has been tried, whether its collector answered in time.
    gathered: dict[str, bool] = field(default_factory=dict)
    # The pid whose Mesa was looked for, and the version that the incident is filed under.
    examined_pid: int | None = None
    mesa: str | None = None
    # The display servers, and which of them had failed when they were last examined.
    servers: list[DisplayServer] | None = None
    examined_failures: list[tuple[int, bool]] | None = None
    last_frame: int | None = None
    unit: Unit | None = None
    # The stuck job's key, and whether a snapshot has seen that its owner is gone.
    stuck_job: tuple[int, int] | None = None
    has_stuck_owner_exited: bool = False

    @classmethod
    def from_json(cls, saved: object) -> "Progress | None":
        """Gives None for what another release saved, or what is damaged."""
        with suppress(ValueError):
            return codec.decode(cls, saved)
        return None

    def take_servers(self, latest: list[DisplayServer] | None) -> None:
        """Follows the servers, and holds on to how each has failed."""
        if latest is not None:
            known = {server.pid: server for server in self.servers or ()}
            for server in latest:
                earlier = known.get(server.pid, server)
                is_news = server.state == ServerState.CRASHED or not earlier.has_failed
                known[server.pid] = server if is_news else replace(server, state=earlier.state)
            self.servers = list(known.values())

    @property
    def _own_servers(self) -> list[DisplayServer] | None:
        """Gives the servers, without the details of a crash that is another incident's."""
        crash = self.group.verdict.crash
        return self.servers and [
            replace(server, state=ServerState.GONE, dumps_core=False)
            if server.state == ServerState.CRASHED and not (crash and crash.pid == server.pid)
            else server
            for server in self.servers
        ]

    @property
    def server_failures(self) -> list[tuple[int, bool]]:
        return [(s.pid, s.state.is_over) for s in self._own_servers or () if s.has_failed]

    def subject(self, patience: int) -> Subject:
        verdict = self.group.verdict
        is_client = verdict.kind == Kind.REQUESTED or verdict.process_role in _ON_SCREEN
        who = verdict.pid, verdict.process, is_client
        subject = Subject(self.boot_id, *who, self.group.lead.time, patience=patience)
        return replace(subject, servers=self._own_servers, unit=self.unit, kind=verdict.kind)

    def manifest(self, pieces: list[Piece]) -> Manifest:
        """Describes the incident as it stands, in a copy that later signals do not change."""
        group, verdict = self.group, self.group.verdict
        is_gone = bool(verdict.pid) and not os.path.exists(f"/proc/{verdict.pid}")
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
            has_process_exited=is_gone and verdict.kind != Kind.REQUESTED,
            stuck_job=self.stuck_job,
            pieces=pieces,
            missing=list(self.missing.values()),
            is_complete=self.is_complete,
            capture=codec.to_json(self),
        )
