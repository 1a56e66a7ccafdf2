"""Knows the display servers, and what state each is in."""

import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import trio

from ..backends.ebpf import EbpfBackend
from ..detect import deaths
from ..detect.deaths import Death
from ..ebpf import layout
from ..ebpf.servers import MasterFile, Servers
from ..linux import drm_files, gpus, processes
from ..linux.files import attribute, matching
from ..model.servers import DisplayServer, ServerState
from ..units import SECOND
from .runtime_state import RuntimeState
from .threads import in_abandonable_thread

# This many refusals over this long, with no success, are a frozen screen.
LEAST_REFUSALS, REFUSED_NS = 3, 3 * SECOND
# For how long reports go on naming a server that has gone, although there is another.
_REMEMBERED_NS = 60 * SECOND
_MOST_GONE = 3
_PROCESS_SECONDS = 5
_USERS_ARE_FROZEN = Path("/sys/fs/cgroup/user.slice/cgroup.freeze")


class Sighting(NamedTuple):
    server: DisplayServer
    # Of the card that explains its state.
    slot: layout.Server
    death: Death | None = None


class DisplayServers:
    def __init__(self, ebpf: EbpfBackend | None, state: RuntimeState) -> None:
        self._ebpf, self._state = ebpf, state

    @property
    def table(self) -> Servers | None:
        """Gives the probes' table, if they are attached."""
        return self._ebpf.servers if self._ebpf and self._ebpf.sees_servers else None

    def current(self) -> list[DisplayServer] | None:
        """Lists those that a report is to name, or gives None if they are not watched."""
        if not self.table and not self._state.servers:
            return None
        self.look()
        since, known = time.monotonic_ns() - _REMEMBERED_NS, self._state.servers
        return [server for server in known if (server.ended or since) >= since] or known[-1:]

    def look(self) -> list[Sighting]:
        """Finds the state of each that has a slot, and notes that the others have gone."""
        table, now = self.table, time.monotonic_ns()
        by_pid: dict[int, list[layout.Server]] = defaultdict(list)
        for slot in table.slots() if table else ():
            by_pid[slot.pid].append(slot)
        known = {server.pid: server for server in self._state.servers}
        seen = [_sighting(table, known.pop(pid, None), its) for pid, its in by_pid.items() if table]
        gone = (
            server if server.ended else replace(server, state=ServerState.GONE, ended=now)
            for server in known.values()
        )
        latest_gone = sorted(gone, key=lambda server: server.ended or 0)[-_MOST_GONE:]
        self._state.servers = [*latest_gone, *(sighting.server for sighting in seen)]
        return seen

    async def note_files(self, pid: int) -> None:
        """Notes a server's program and logs, which /proc no longer has once it has died."""
        with trio.move_on_after(_PROCESS_SECONDS):
            program, logs = await in_abandonable_thread(_files_of, pid)
            self._state.servers = [
                replace(s, program=program, logs=logs or s.logs) if s.pid == pid and program else s
                for s in self._state.servers
            ]

    async def adopt_masters(self) -> None:
        """Finds the masters that make no requests: an idle one, or NVIDIA's X server."""
        if not self.table or any(s.server.state != ServerState.SWITCHED_AWAY for s in self.look()):
            return
        with trio.move_on_after(_PROCESS_SECONDS):
            survey = await in_abandonable_thread(drm_files.survey)
            descriptors: dict[int, list[int]] = defaultdict(list)
            for opened in (opened for of_gpu in survey.files.values() for opened in of_gpu):
                descriptors[opened.pid].append(opened.fd)
            if descriptors and (table := self.table):
                _adopt(table, list(table.master_files(descriptors)))


def _adopt(table: Servers, holders: list[MasterFile]) -> None:
    for file in {holder.file for holder in holders} - {slot.file for slot in table.slots()}:
        users = []
        for holder in (holder for holder in holders if holder.file == file and holder.pid != 1):
            stat, uid = processes.stat(holder.pid), processes.status(holder.pid, "Uid")
            # Whatever opens a card that has no master becomes that, even a video encoder.
            if stat and uid and (table.has_framebuffers(file) or processes.reads_input(holder.pid)):
                users.append((uid != "0", stat.start_time, holder, stat.name, int(uid)))
        # logind or seatd lends the file and keeps a copy. Those are root's, and were there first.
        if users:
            table.adopt(*max(users)[2:])


def _files_of(pid: int) -> tuple[str | None, list[str]]:
    return processes.program(pid), processes.log_files(pid)


def _sighting(table: Servers, known: DisplayServer | None, slots: list[layout.Server]) -> Sighting:
    slot = max(slots, key=lambda slot: (slot.signalled, slot.failures))
    name = slot.name.decode(errors="backslashreplace")
    committed = max(slot.committed for slot in slots) or None
    times = min(slot.since for slot in slots), committed, slot.ended or None
    server = DisplayServer(name, slot.pid, slot.uid, ServerState.GONE, *times)
    if known:
        server = replace(server, program=known.program, logs=known.logs)
    is_dumping = bool(slot.signalled) and processes.status(slot.pid, "CoreDumping") == "1"
    if slot.ended or is_dumping:
        if death := deaths.crash_of(slot, name, is_dumping=not slot.ended):
            server = replace(server, state=ServerState.CRASHED, dumps_core=death.dumps_core)
        return Sighting(server, slot, death)
    mastered = [s for s in slots if not s.is_closed and table.is_master(s.file, s.device)]
    return Sighting(replace(server, state=_state_of(table, slot, mastered, committed)), slot)


def _state_of(
    table: Servers, slot: layout.Server, mastered: list[layout.Server], committed: int | None
) -> ServerState:
    stat = processes.stat(slot.pid)
    if not stat:
        return ServerState.GONE
    if not mastered:
        return ServerState.IN_HANDLER if deaths.is_in_handler(slot) else ServerState.SWITCHED_AWAY
    if stat.state in "Tt":
        return ServerState.STOPPED
    connected = [
        status.parent
        for card in mastered
        for status in matching(gpus.SYSFS, f"class/drm/{table.card(card.device)}-*/status")
        if attribute(status) != "disconnected"
    ]
    is_long = slot.failed - slot.failing_since >= REFUSED_NS
    if slot.failures >= LEAST_REFUSALS and is_long and connected:
        return ServerState.REFUSED
    if committed and time.monotonic_ns() - committed < SECOND:
        return ServerState.DRAWING
    if attribute(_USERS_ARE_FROZEN) == "1":
        return ServerState.SUSPENDING
    if deaths.is_in_handler(slot):
        return ServerState.IN_HANDLER
    if stat.state == "D":
        return ServerState.BLOCKED
    if not any(attribute(connector / "dpms") == "On" for connector in connected):
        return ServerState.BLANKED
    is_unread = any(table.has_unread_flip(card.file) for card in mastered)
    return ServerState.FLIP_UNREAD if is_unread else ServerState.IDLE
