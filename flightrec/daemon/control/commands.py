"""What the daemon does for each request, and for whom."""

import json
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from subprocess import DEVNULL, PIPE
from typing import BinaryIO, TypeVar

import trio

from ...client import REPORT_PATIENCE_SECONDS, checked_text
from ...errors import FlightrecError
from ...mask import parse_mask
from ...model import Entry, Json
from ...model.signals import Signal, Weight
from ...report.query import Query
from ...units import parse_seconds
from ..capture import present
from ..capture.checkpoints import Checkpoints
from ..capture.incidents import Incidents
from ..capture.steps import Capture
from ..children import PACKAGE_PARENT, child, module_command, read_all
from ..rate_limit import RateLimit
from ..recorder import Recorder
from . import access
from .access import Peer
from .fr1 import Message
from .server import Send

MOST_REPORTS_PER_USER = 4

_T = TypeVar("_T")

log = logging.getLogger(__name__)


def _optional(request: Json, key: str, kind: type[_T]) -> _T | None:
    value = request.get(key)
    if value is not None and type(value) is not kind:
        raise FlightrecError(f"the request's {key!r} is wrong", f"Give a JSON {kind.__name__}.")
    return value


def _seconds(request: Json, key: str) -> float | None:
    text = _optional(request, key, str)
    return None if text is None else parse_seconds(text)


def _text(request: Json) -> str:
    return checked_text(_optional(request, "text", str) or "")


class Commands:
    def __init__(
        self,
        recorder: Recorder,
        incidents: Incidents,
        boot: Checkpoints,
        nursery: trio.Nursery,
    ) -> None:
        self._recorder, self._incidents = recorder, incidents
        self._storage = incidents.context.storage
        self._boot, self._nursery = boot, nursery
        self._workers: Counter[tuple[str, int]] = Counter()
        self._limits = {
            "status": RateLimit(burst=50, seconds_each=0.1),
            "mark": RateLimit(burst=50, seconds_each=0.2),
            "trigger": RateLimit(burst=3, seconds_each=20),
        }
        self._drop_notices = RateLimit(burst=1, seconds_each=60)

    async def handle(self, request: Json | Message, peer: Peer, send: Send) -> Json:
        if isinstance(request, Message):
            await self._take(request, replace(peer, name=request.name or peer.name))
            return {}
        command = _optional(request, "command", str)
        await self._spend(command, peer)
        match command:
            case "status":
                return self._recorder.status()
            case "mark":
                self._note("mark", _text(request), time.monotonic_ns(), peer)
                return {}
            case "trigger":
                wait = _optional(request, "wait", bool)
                note = self._note("trigger", _text(request), time.monotonic_ns(), peer)
                capture = self._trigger(note, peer)
                return {"id": await (capture.synced() if wait else capture.stored())}
            case "mask":
                return await self._mask(request, peer)
            case "checkpoint":
                await access.require_administrator(peer, "ask for a checkpoint")
                if failure := await self._boot.checkpoint():
                    raise failure
                return {}
            case "rm":
                return await self._remove(request, peer)
            case "top":
                return await self._top(request, peer, send)
            case "dump" | "list" | "show" | "export":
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
                self._trigger(note, peer)
        except FlightrecError as error:
            # The sender hears of no refusal, so whoever reads the timeline must.
            if not self._drop_notices.spend((peer.uid, message.command)):
                text = f"dropped a {message.command}, and perhaps more within 60 s: {error.cause}"
                self._note("flightrec", text, time.monotonic_ns(), peer)

    def _note(self, source: str, text: str, when: int, peer: Peer) -> Entry:
        note = Entry(when, source, text, peer.pid, peer.name)
        self._recorder.state.add(note, author=peer.uid)
        return note

    def _trigger(self, note: Entry, peer: Peer) -> Capture:
        signal = Signal(
            note.time, "requested", Weight.CAUSE, note.text, process=peer.name, pid=peer.pid or None
        )
        capture = self._incidents.report(signal, peer.uid)
        assert capture
        return capture

    async def _mask(self, request: Json, peer: Peer) -> Json:
        await access.require_administrator(peer, "change the mask")
        mask = parse_mask(_optional(request, "mask", str) or "")
        self._recorder.set_mask(mask, _seconds(request, "for"), self._nursery)
        return self._recorder.status()

    async def _remove(self, request: Json, peer: Peer) -> Json:
        await access.require_administrator(peer, "remove incidents")
        incident_id = _optional(request, "id", str) or ""
        await trio.to_thread.run_sync(self._storage.store.remove, incident_id)
        return {}

    async def _report(self, command: str, request: Json, peer: Peer, send: Send) -> Json:
        await access.require_reader(peer)
        query = Query(
            command=command,
            id=_optional(request, "id", str),
            json=bool(request.get("json")),
            summary=bool(request.get("summary")),
            all=bool(request.get("all")),
            now=command == "dump" and bool(request.get("now")),
            since=_seconds(request, "since"),
            boot=_optional(request, "boot", int),
            redact=not request.get("no_redact"),
            raw_dumps=await access.is_administrator(peer),
        )
        if not query.redact:
            await access.require_administrator(peer, "use --no-redact")
        stores = (str(store.root) for store in (self._storage.store, self._storage.in_memory))
        command_line = module_command("report.worker", *stores, json.dumps(asdict(query)))
        with self._counted("reports", peer), ExitStack() as stack:
            stdin: BinaryIO | int = DEVNULL
            if query.command == "dump" and not query.boot:
                stdin = stack.enter_context(await present.capture(self._incidents.context))
            reply = json.loads((await _relay(command_line, send, stdin=stdin)).splitlines()[-1])
        if "error" in reply:
            raise FlightrecError(**reply["error"])
        return dict(reply["result"])

    async def _top(self, request: Json, peer: Peer, send: Send) -> Json:
        await access.require_reader(peer)
        if request.get("no_redact"):
            await access.require_administrator(peer, "use --no-redact")
        interval = request.get("interval", 1)
        if type(interval) not in (int, float) or not 0.1 <= interval <= 60:
            raise FlightrecError("the request's 'interval' is wrong", "Give 0.1 to 60 seconds.")
        activity = self._recorder.activity
        tables, status = activity.tables, activity.status()
        arguments = {
            "tables": tables,
            "interval": interval,
            "redact": not request.get("no_redact"),
            "notes": status["gaps"] + status["limits"],
        }
        with self._counted("views", peer):
            command_line = module_command("top.sampler", json.dumps(arguments))
            await _relay(command_line, send, stdin=DEVNULL, pass_fds=[tables] if tables else [])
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
    async with child(command, cwd=PACKAGE_PARENT, stdout=PIPE, stderr=PIPE, **options) as worker:
        # The daemon's priority is for saving evidence, and not for whatever a user asks.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, worker.pid, 0)
        while data := await _next_output(worker):
            await send(data)
        complaints = (await read_all(worker.stderr)).decode(errors="replace")
        status = await worker.wait()
    if status:
        log.error("%s ended with status %d:\n%s", command[2], status, complaints)
        raise FlightrecError("the report broke off", "See: journalctl -u flightrec")
    return complaints


async def _next_output(worker: trio.Process) -> bytes:
    assert worker.stdout
    with trio.move_on_after(REPORT_PATIENCE_SECONDS / 2):
        return bytes(await worker.stdout.receive_some())
    raise FlightrecError("the report stalled", "Check that the state directory's disk responds.")
