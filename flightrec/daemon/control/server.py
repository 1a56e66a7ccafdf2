"""Serves the control socket, within limits on what any local user can make the daemon hold."""

import json
import logging
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import trio

from ...errors import FlightrecError
from ...model import Json, codec
from ..listeners import cannot_listen
from . import fr1
from .access import Peer, credentials
from .connection import Connection, without_lingering
from .flood_gate import MOST_QUEUED_PER_USER, FloodGate

MAX_REQUEST_BYTES = 16384
REQUEST_SECONDS = 5
# A reader may take its time, as a pager does, but holds a child process meanwhile.
READER_SECONDS = 1800
MOST_CONNECTIONS_PER_USER = 32
MOST_CONNECTIONS = 256
# The kernel's default for net.core.somaxconn.
_BACKLOG = 4096

Send = Callable[[bytes], Awaitable[None]]
Handler = Callable[[Json | fr1.Message, Peer, Send], Awaitable[object]]

log = logging.getLogger(__name__)


@contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as listener:
        try:
            if path.is_socket():
                path.unlink()
            listener.bind(os.fspath(path))
            path.chmod(0o666)
            listener.listen(_BACKLOG)
        except OSError as error:
            raise cannot_listen(path, error) from None
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)
            with without_lingering():
                listener.close()


async def serve(listener: socket.socket, handle: Handler) -> None:
    held: Counter[int] = Counter()

    async def converse(connection: Connection, peer: Peer) -> None:
        nonlocal held
        try:
            with closing(connection), suppress(trio.BrokenResourceError):
                if reply := await _answer(connection, peer, handle):
                    with trio.move_on_after(REQUEST_SECONDS):
                        await connection.send(reply)
        finally:
            held -= Counter([peer.uid])

    async def admit(connection: Connection, peer: Peer) -> None:
        connection.receive_nowait()
        is_full = held.total() >= MOST_CONNECTIONS and peer.uid != 0
        if fr1.parse(connection.received):
            # An FR1 message is whole already and keeps no connection open. It is taken even past
            # the limits, because its sender may be dying and cannot try again.
            with closing(connection):
                await _answer(connection, peer, handle)
        elif is_full or held[peer.uid] >= MOST_CONNECTIONS_PER_USER:
            with closing(connection):
                connection.send_nowait(_error_line(_too_many_connections()))
        else:
            held[peer.uid] += 1
            nursery.start_soon(converse, connection, peer)

    async with trio.open_nursery() as nursery:
        gate = FloodGate(listener.getsockname(), nursery)
        accepted: deque[socket.socket] = deque()
        try:
            while True:
                began = time.thread_time()
                await _accept_waiting(listener, gate, accepted)
                if accepted:
                    first = accepted.popleft()
                    peer = Peer.of(first)
                    await admit(Connection(first, MAX_REQUEST_BYTES), peer)
                    gate.note_work(peer.uid, time.thread_time() - began)
                else:
                    gate.note_empty_queue()
                    await trio.lowlevel.wait_readable(listener)
        finally:
            with without_lingering():
                for unserved in accepted:
                    unserved.close()


async def _accept_waiting(
    listener: socket.socket, gate: FloodGate, accepted: deque[socket.socket]
) -> None:
    """Runs ahead of the serving, so that a flood is seen before it has filled the queue."""
    await trio.lowlevel.checkpoint()
    try:
        while len(accepted) <= MOST_QUEUED_PER_USER:
            accepted.append(listener.accept()[0])
            gate.note_connection(credentials(accepted[-1])[1])
    except BlockingIOError:
        pass
    except OSError as error:
        if not accepted:
            log.warning("cannot accept a connection: %s", error.strerror)
            await trio.sleep(1)


async def _answer(connection: Connection, peer: Peer, handle: Handler) -> bytes:
    """Returns the last line to send, if there is one."""

    async def send(data: bytes) -> None:
        with trio.move_on_after(READER_SECONDS):
            return await connection.send(b'{"bytes": %d}\n%b' % (len(data), data))
        raise trio.BrokenResourceError

    try:
        result = await handle(await _receive(connection), peer, send)
        reply = codec.dumps({"result": result}).encode() + b"\n"
    except FlightrecError as error:
        reply = _error_line(error)
    except trio.BrokenResourceError:
        return b""
    except Exception:
        log.exception("a request failed")
        failure = FlightrecError("the daemon failed at that", "See: journalctl -u flightrec")
        reply = _error_line(failure)
    return b"" if fr1.is_begun(connection.received) else reply


async def _receive(connection: Connection) -> Json | fr1.Message:
    with trio.move_on_after(REQUEST_SECONDS):
        while connection.may_receive_more and not _is_whole(connection.received):
            await connection.receive()
    if message := fr1.parse(connection.received):
        return message
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(connection.received.partition(b"\n")[0]), dict):
            return request
    raise FlightrecError(
        "the daemon did not understand the request",
        f"Send one JSON object on one line, of at most {MAX_REQUEST_BYTES} bytes, "
        f"within {REQUEST_SECONDS} s.",
    )


def _is_whole(data: bytes) -> bool:
    return fr1.parse(data) is not None if fr1.is_begun(data) else b"\n" in data


def _too_many_connections() -> FlightrecError:
    return FlightrecError(
        f"the daemon has too many connections (it takes {MOST_CONNECTIONS_PER_USER} from one "
        f"user, and {MOST_CONNECTIONS} in all)",
        "Try again shortly.",
    )


def _error_line(error: FlightrecError) -> bytes:
    return json.dumps({"error": error.to_json()}).encode() + b"\n"
