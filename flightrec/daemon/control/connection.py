"""Wraps one client's socket, so that it cannot make the daemon's loop wait."""

import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

_LINGER_SECONDS = 0.005


@contextmanager
def without_lingering() -> Iterator[None]:
    """Interrupts a read or a close in which the kernel drops descriptors that a client passed.

    Dropping a TCP socket sleeps for as long as its SO_LINGER says, or until a signal.
    """
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, _LINGER_SECONDS, _LINGER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Connection:
    """Owns one client's socket, and the bytes that it has sent so far."""

    def __init__(self, accepted: socket.socket, most_bytes: int) -> None:
        accepted.setblocking(False)
        self._socket, self._most_bytes = accepted, most_bytes
        self.received = b""
        self.may_receive_more = True

    def receive_nowait(self) -> None:
        try:
            with without_lingering():
                more = self._socket.recv(self._most_bytes - len(self.received))
        except BlockingIOError:
            return
        except OSError:
            more = b""
        self.received += more
        self.may_receive_more = bool(more) and len(self.received) < self._most_bytes

    async def receive(self) -> None:
        await trio.lowlevel.wait_readable(self._socket)
        self.receive_nowait()

    def send_nowait(self, data: bytes) -> None:
        """Sends a refusal, which fits an empty buffer and need not be heard."""
        with suppress(OSError):
            self._socket.send(data)

    async def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            await trio.lowlevel.wait_writable(self._socket)
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                continue
            except OSError as error:
                raise trio.BrokenResourceError from error

    def close(self) -> None:
        trio.lowlevel.notify_closing(self._socket)
        with without_lingering():
            self._socket.close()
