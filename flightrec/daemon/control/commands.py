"""Carries out each request, for those who may make it."""

import json
import logging
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from subprocess import DEVNULL
from typing import BinaryIO

from ...children import PACKAGE_PARENT, module_command
from ...client import REPORT_PATIENCE_SECONDS, checked_text
from ...collect.table import CHECKED
from ...errors import FlightrecError
from ...mask import parse_mask
from ...model import Entry, Json, codec
from ...model.evidence import Unit
from ...model.incident import Kind, ProcessRole
from ...model.signals import Signal, Weight
from ...model.status import Status
from ...report.query import Query
from ...units import parse_seconds
from .. import children
from ..boot.boot import Boot
from ..capture import present
from ..capture.incidents import Incidents
from ..capture.record import Record
from ..rate_limit import RateLimit
from . import access
from .access import Peer
from .fr1 import Message
from .server import Send

MOST_REPORTS_PER_USER = 4
_UNIT_NAME = re.compile(r"[\w:.@\\-]{1,245}\.[a-z]{4,9}", re.ASCII)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RequestLine:
    """Holds all the keys that a client's line of JSON can have."""

    command: str | None = None
    text: str | None = None
    wait: bool = False
    unit: str | None = None
    mask: str | None = None
    # The JSON key is "for", which no Python field can be called.
    duration: str | None = None
    id: str | None = None
    json: bool = False
    summary: bool = False
    all: bool = False
    now: bool = False
    since: str | None = None
    boot: int | None = None
    no_redact: bool = False
    interval: float = 1

    @classmethod
    def of(cls, line: Json) -> "RequestLine":
        given = {"duration" if key == "for" else key: v for key, v in line.items() if v is not None}
        request, bad = codec.salvage(cls, given)
        if bad:
            key = "for" if bad[0] == "duration" else bad[0]
            raise FlightrecError(f"the request's {key!r} is wrong", "Give it the right JSON type.")
        return request


def _seconds(text: str | None) -> float | None:
    return None if text is None else parse_seconds(text)


def _unit(name: str | None, peer: Peer) -> Unit | None:
    if name is not None and not _UNIT_NAME.fullmatch(name):
        raise FlightrecError(
            f"{name[:80]!r} is not a unit's name", "Give all of it, such as weston.service."
        )
    return None if name is None else Unit(name, peer.uid)


class Commands:
    """Answers the socket's requests, and owns each user's limits on them."""

    def __init__(self, incidents: Incidents, boot: Boot) -> None:
        self._incidents, self._context = incidents, incidents.context
        self._recorder, self._storage = self._context.recorder, self._context.storage
        self._boot = boot
        self._workers: Counter[tuple[str, int]] = Counter()
        self._limits = {
            "status": RateLimit(burst=50, seconds_each=0.1),
            "mark": RateLimit(burst=50, seconds_each=0.2),
            "trigger": RateLimit(burst=3, seconds_each=20),
        }
        self._drop_notices = RateLimit(burst=1, seconds_each=60)

    async def handle(self, line: Json | Message, peer: Peer, send: Send) -> object:
        """Carries out a request, and returns the result to reply with."""
        if isinstance(line, Message):
            await self._take(line, replace(peer, name=line.name or peer.name))
            return {}
        request = RequestLine.of(line)
        command = request.command
        await self._spend(command, peer)
        match command:
            case "status":
                return self._recorder.status()
            case "mark":
                self._note("mark", checked_text(request.text or ""), time.monotonic_ns(), peer)
                return {}
            case "trigger":
                text, unit = checked_text(request.text or ""), _unit(request.unit, peer)
                note = self._note("trigger", text, time.monotonic_ns(), peer)
                record = self._trigger(note, peer, unit)
                incident_id = await (record.synced() if request.wait else record.stored())
                return {"id": incident_id, "missing": list(record.progress.missing.values())}
            case "mask":
                return await self._mask(request, peer)
            case "checkpoint":
                await access.require_administrator(peer, "ask for a checkpoint")
                if failure := await self._boot.checkpoint():
                    raise failure
                return {}
            case "rm":
                return await self._remove(request, peer)
            case "check":
                return await self._check(request, peer, send)
            case "top":
                return await self._top(request, peer, send)
            case "dump" | "list" | "show" | "export" | "history":
                return await self._report(command, request, peer, send)
        raise FlightrecError(
            f"the daemon has no command {command!r}",
            "If flightrec was upgraded, run: sudo systemctl restart flightrec",
        )

    async def _spend(self, command: str | None, peer: Peer) -> None:
        wait = self._limits[command].spend(peer.uid) if command in self._limits else 0
        if wait and not await access.is_administrator(peer):
            what = "status requests" if command == "status" else f"{command}s"
            raise FlightrecError(
                f"too many {what} from this user", f"Try again in {wait + 0.5:.0f} s."
            )

    async def _take(self, message: Message, peer: Peer) -> None:
        try:
            await self._spend(message.command, peer)
            note = self._note(message.command, message.text, message.time, peer)
            if message.command == "trigger":
                self._trigger(note, peer, is_one_way=True)
        except FlightrecError as error:
            # The sender hears of no refusal, so whoever reads the timeline must.
            if not self._drop_notices.spend((peer.uid, message.command)):
                text = f"dropped a {message.command}, and perhaps more within 60 s: {error.cause}"
                self._note("flightrec", text, time.monotonic_ns(), peer)

    def _note(self, source: str, text: str, when: int, peer: Peer) -> Entry:
        note = Entry(when, source, text, peer.pid, peer.name)
        self._recorder.state.add(note, author=peer.uid)
        return note

    def _trigger(
        self, note: Entry, peer: Peer, unit: Unit | None = None, *, is_one_way: bool = False
    ) -> Record:
        signal = Signal(note.time, Kind.REQUESTED, Weight.CAUSE, note.text)
        if unit:
            signal = replace(signal, process=unit.name, process_role=ProcessRole.UNIT)
        else:
            signal = replace(signal, process=peer.name, pid=peer.pid or None)
        signal = replace(signal, may_be_last_words=is_one_way or bool(unit))
        record = self._incidents.report(signal, uid=peer.uid, unit=unit)
        assert record
        return record

    async def _mask(self, request: RequestLine, peer: Peer) -> Status:
        await access.require_administrator(peer, "change the mask")
        mask = parse_mask(request.mask or "")
        await self._recorder.set_mask(mask, _seconds(request.duration), self._context.tasks)
        return self._recorder.status()

    async def _remove(self, request: RequestLine, peer: Peer) -> object:
        await access.require_administrator(peer, "remove incidents")
        await self._context.housekeeping.remove(request.id or "", f"uid {peer.uid} asked for that")
        return {}

    async def _report(self, command: str, request: RequestLine, peer: Peer, send: Send) -> object:
        await access.require_reader(peer)
        query = Query(
            command=command,
            id=request.id,
            json=request.json,
            summary=request.summary,
            all=request.all,
            now=command == "dump" and request.now,
            since=_seconds(request.since),
            boot=request.boot,
            redact=not request.no_redact,
            reader=None if await access.is_administrator(peer) else peer.uid,
        )
        if not query.redact:
            await access.require_administrator(peer, "use --no-redact")
        stores = (str(store.root) for store in (self._storage.store, self._storage.in_memory))
        command_line = module_command("report.worker", *stores, codec.dumps(query))
        with self._counted("reports", peer), ExitStack() as stack:
            stdin: BinaryIO | int = DEVNULL
            if query.command == "dump" and not query.boot:
                stdin = stack.enter_context((await present.capture(self._context))[0])
            await self._context.records.flush()
            if command != "list":
                await self._boot.save_hours()
            reply = json.loads((await _relay(command_line, send, stdin=stdin)).splitlines()[-1])
        if "error" in reply:
            raise FlightrecError(**reply["error"])
        return reply["result"]

    async def _check(self, request: RequestLine, peer: Peer, send: Send) -> object:
        await access.require_reader(peer)
        with self._counted("reports", peer):
            snapshot, findings = await present.capture(self._context, CHECKED)
            arguments = "json" if request.json else "text", codec.dumps(findings)
            with snapshot:
                said = await _relay(
                    module_command("report.check", *arguments), send, stdin=snapshot
                )
        return json.loads(said.splitlines()[-1])

    async def _top(self, request: RequestLine, peer: Peer, send: Send) -> object:
        await access.require_reader(peer)
        if request.no_redact:
            await access.require_administrator(peer, "use --no-redact")
        interval = request.interval
        if not 0.1 <= interval <= 60:
            raise FlightrecError("the request's 'interval' is wrong", "Give 0.1 to 60 seconds.")
        activity = self._recorder.activity
        tables, status = activity.descriptors, activity.status()
        arguments = {
            "tables": tables,
            "interval": interval,
            "redact": not request.no_redact,
            "notes": status["gaps"] + status["limits"],
        }
        with self._counted("views", peer):
            command_line = module_command("top.sampler", json.dumps(arguments))
            await _relay(command_line, send, pass_fds=tables)
        return {}

    @contextmanager
    def _counted(self, what: str, peer: Peer) -> Iterator[None]:
        if self._workers[what, peer.uid] >= MOST_REPORTS_PER_USER:
            raise FlightrecError(
                f"this user has {MOST_REPORTS_PER_USER} {what} open", "Close one, and try again."
            )
        self._workers[what, peer.uid] += 1
        try:
            yield
        finally:
            self._workers[what, peer.uid] -= 1


async def _relay(command: list[str], send: Send, **options: object) -> str:
    """Sends what a child prints, and returns its standard error."""
    # The priority of the daemon and its session is for saving evidence, not for what a user asks.
    options |= {"cwd": PACKAGE_PARENT, "start_new_session": True}
    async with children.started(command, **options) as worker:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, worker.pid, 0)
        while data := await children.next_output(worker, REPORT_PATIENCE_SECONDS / 2):
            await send(data)
    if data is None:
        raise FlightrecError(
            "the report stalled", "Check that the state directory's disk responds."
        )
    if worker.status:
        log.error("%s ended with status %d:\n%s", command[2], worker.status, worker.complaints)
        raise FlightrecError("the report broke off", "See: journalctl -u flightrec")
    return worker.complaints
