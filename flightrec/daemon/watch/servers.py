"""Notices a display server that crashes, stays stuck, or has its commits refused."""

import errno
import math
import os
import time
from typing import NamedTuple

import trio

from ...detect import deaths
from ...drivers import usual_name
from ...linux import gpus, processes
from ...model.incident import COMMITS_FAILING, Kind, ProcessRole, failure_of
from ...model.outcomes import Outcome, dead, recovered
from ...model.servers import ServerState
from ...model.signals import Signal, Weight
from ...units import SECOND, counted, format_seconds
from ..servers import Sighting
from . import OVERSLEPT_SECONDS, Source, Watch

# For how long a server must be seen in a state, with no progress, to count as stuck.
STUCK_NS = {
    ServerState.REFUSED: 0,
    ServerState.STOPPED: 5 * SECOND,
    ServerState.BLOCKED: 10 * SECOND,
    ServerState.FLIP_UNREAD: 10 * SECOND,
    ServerState.IN_HANDLER: 10 * SECOND,
}
# One that uses the CPU meanwhile may only be slow, as when it compiles shaders.
BUSY_NS = 30 * SECOND
_SURVEY_SECONDS = 60
# A core dump begins without a sign, some time after its signal.
_DUMP_BEGINS_NS = 3 * SECOND
_PAUSE_SECONDS = 0.1


class _Suspicion(NamedTuple):
    # Changes whenever the server gets any further.
    progress: object
    since: int
    cpu_time: int


class ServerWatch(Source):
    def __init__(self, watch: Watch) -> None:
        super().__init__(watch)
        self._servers, self._state = watch.recorder.servers, watch.recorder.state
        self._suspicions: dict[int, _Suspicion] = {}
        # The pids and signal times for which the servers' files have been noted.
        self._noted: set[tuple[int, int]] = set()

    async def run(self) -> None:
        if not (ebpf := self.recorder.backends.ebpf):
            return
        survey_at = trio.current_time()
        while True:
            ebpf.servers.silence_doorbell()
            if trio.current_time() >= survey_at:
                survey_at = trio.current_time() + _SURVEY_SECONDS
                await self._servers.adopt_masters()
                # A server opens more logs as it starts.
                self._noted.clear()
            await self._note_files()
            self._follow(self._servers.look())
            # This also bounds what a flood of signals to a server can cost.
            await trio.sleep(_PAUSE_SECONDS)
            signalled = max((when for _, when in self._noted), default=0)
            if not signalled or time.monotonic_ns() - signalled > _DUMP_BEGINS_NS:
                with trio.move_on_at(survey_at):
                    await trio.lowlevel.wait_readable(ebpf.servers.doorbell)

    async def _note_files(self) -> None:
        """Notes the files of each server that is new, or that has had a fatal signal."""
        marks = {(server.pid, slot.signalled) for server, slot, _ in self._servers.look()}
        for pid, _ in marks - self._noted:
            await self._servers.note_files(pid)
        self._noted = marks

    async def drain(self) -> None:
        self._follow(self._servers.look())

    def tick(self, overslept: float) -> float:
        """Returns the seconds until a server will count as stuck, if it stays as it is."""
        seen, now = self._servers.look(), time.monotonic_ns()
        self._follow(seen)
        earlier = self._suspicions if overslept < OVERSLEPT_SECONDS else {}
        self._suspicions, waits = {}, [math.inf]
        for sighting in filter(self._is_suspect, seen):
            pid, state = sighting.server.pid, sighting.server.state
            latest = _suspicion(sighting, now)
            first = earlier.get(pid, latest)
            first = self._suspicions[pid] = first if first.progress == latest.progress else latest
            is_busy = latest.cpu_time != first.cpu_time and state != ServerState.BLOCKED
            if (wait := first.since + (BUSY_NS if is_busy else STUCK_NS[state]) - now) > 0:
                waits.append(wait / SECOND)
            else:
                self._report_stuck(sighting, now - first.since)
        return min(waits)

    def give_up(self) -> None:
        """Reports at once what needed only time to confirm it, as the shutdown will hide it."""
        now = time.monotonic_ns()
        for sighting in filter(self._is_suspect, self._servers.look()):
            first = self._suspicions.get(sighting.server.pid)
            if first and first.progress == _suspicion(sighting, now).progress:
                self._report_stuck(sighting, now - first.since)
            elif sighting.server.state in (ServerState.STOPPED, ServerState.REFUSED):
                self._report_stuck(sighting, 0)

    def _is_suspect(self, sighting: Sighting) -> bool:
        server, ebpf = sighting.server, self.recorder.backends.ebpf
        if not server.state.is_stuck or str(server.pid) in self._state.stuck_servers or not ebpf:
            return False
        # One that waits for its own commit is commits.py's.
        is_committing = any(commit.pid == server.pid for commit in ebpf.commits.pending())
        return not (is_committing and server.state == ServerState.BLOCKED)

    def _report_stuck(self, sighting: Sighting, lasted: int) -> None:
        server, slot, gpu = sighting.server, sighting.slot, None
        failure = failure_of(server.name, server.state)
        text = f"{server.name} has been {server.state.text}"
        text += f" for at least {format_seconds(lasted / SECOND)}" if lasted else ""
        if server.state == ServerState.REFUSED and (table := self._servers.table):
            gpu = next(
                (gpu for gpu in gpus.all_gpus() if gpu.card == table.card(slot.device)), None
            )
            error = errno.errorcode.get(slot.error, str(slot.error))
            failure = f"{COMMITS_FAILING}-{error.lower()}"
            span = format_seconds((slot.failed - slot.failing_since) / SECOND)
            text = (
                f"{counted(slot.failures, 'commit')} failed in {span} and none succeeded; "
                f"the last with {error}, {os.strerror(slot.error)}"
            )
        signal = Signal(
            time.monotonic_ns(),
            Kind.DISPLAY,
            Weight.CAUSE,
            text,
            failure,
            driver=usual_name(gpu.driver) if gpu else None,
            device=gpu.device if gpu else None,
            process=server.name,
            pid=server.pid,
            process_role=ProcessRole.SERVER,
        )
        capture = self.incidents.report(signal)
        self._state.stuck_servers[str(server.pid)] = capture.progress.key if capture else ""

    def _follow(self, seen: list[Sighting]) -> None:
        """Reports crashes, and the ends of freezes."""
        now, by_pid = time.monotonic_ns(), {str(s.server.pid): s for s in seen}
        for pid, key in list(self._state.stuck_servers.items()):
            if outcome := _outcome(by_pid.get(pid), now):
                del self._state.stuck_servers[pid]
                ending = Signal(now, Kind.DISPLAY, Weight.FOLLOW_UP, outcome.text, outcome=outcome)
                self.incidents.conclude(key, ending)
        reported = self._state.crashed_servers
        for pid, (server, slot, death) in by_pid.items():
            if death and pid not in reported:
                # What the kernel said before may be the cause.
                self.watch.catch_up()
                self._state.remark(death.text, "server")
                capture = self.incidents.report(Signal.of_crash(*death[:3]))
                reported[pid] = capture.progress.key if capture else ""
            if death:
                # Its unit fails only once its core has been dumped.
                self.incidents.prolong(reported[pid], now)
            has_ended = slot.ended or (server.state == ServerState.GONE and not slot.signalled)
            if has_ended and (table := self._servers.table):
                table.forget(server.pid)
                reported.pop(pid, None)


def _suspicion(sighting: Sighting, now: int) -> _Suspicion:
    server, stat = sighting.server, processes.stat(sighting.server.pid)
    is_blocked = server.state == ServerState.BLOCKED
    switches = is_blocked and processes.status(server.pid, "voluntary_ctxt_switches")
    return _Suspicion((server.state, server.committed, switches), now, stat.cpu_time if stat else 0)


def _outcome(sighting: Sighting | None, now: int) -> Outcome | None:
    if not sighting or sighting.server.state.is_over:
        return dead("the display server ended")
    server = sighting.server
    if deaths.is_quitting(sighting.slot, now):
        # systemd also tells a stopped process to continue, so that it can quit.
        return None
    if server.state in (ServerState.DRAWING, ServerState.IDLE, ServerState.BLANKED):
        return (
            None if sighting.slot.failures else recovered("recovered: the display server went on")
        )
    return None


SOURCE = ServerWatch
