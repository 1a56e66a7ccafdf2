"""Runs collectors in children of one Python, collect/__main__.py, which lives while it has work."""

import json
import os
import signal
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from subprocess import DEVNULL

import trio

from ...children import PACKAGE_PARENT, Child, module_command, reap

# Longer than a capture waits for its aftermath.
_IDLE_SECONDS = 6


class Forked:
    """Follows one collector's process, through a socket that closes only when that has ended."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._received = connection, bytearray()
        connection.setblocking(False)

    @property
    def is_alive(self) -> bool:
        with suppress(BlockingIOError):
            while self._connection.fileno() >= 0:
                if data := self._connection.recv(1 << 16):
                    self._received += data
                else:
                    self._connection.close()
        return self._connection.fileno() >= 0

    @property
    def pid(self) -> int:
        """Gives 0 until it has begun."""
        return int(self._received.partition(b"\n")[0] or 0)

    @property
    def stdout(self) -> bytes:
        return bytes(self._received.partition(b"\n")[2])

    @property
    def failure(self) -> str | None:
        if self.stdout.startswith(b"!"):
            return self.stdout[1:].decode(errors="replace")
        return None if self.stdout.endswith(b"}") else "it ended without an answer"

    async def finish(self, seconds: float) -> bool:
        """Reads until it ends or the time is up, and says whether it has ended."""
        with trio.move_on_after(seconds):
            while self.is_alive:
                await trio.lowlevel.wait_readable(self._connection)
        return not self.is_alive

    async def end(self) -> None:
        """Kills it, and gives it a second to die. One that has not begun never will."""
        if not self.is_alive:
            return
        if not self.pid:
            # It then fails to send its pid, unless it just has.
            self._connection.shutdown(socket.SHUT_RD)
            await self.finish(0)
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        with trio.CancelScope(shield=True):
            await self.finish(1)


class ForkServer:
    def __init__(self) -> None:
        self._server: tuple[Child, socket.socket] | None = None
        self._starting = trio.Lock()
        self._running, self._used_at = 0, 0.0

    @asynccontextmanager
    async def started(self, *request: str) -> AsyncIterator[Forked]:
        """Starts a collector, and in the end kills it. Raises OSError if it cannot start."""
        self._running += 1
        try:
            requests = await self._requests()
            ours, theirs = socket.socketpair()
            with theirs, ExitStack() as on_failure:
                on_failure.enter_context(ours)
                socket.send_fds(requests, [json.dumps(request).encode()], [theirs.fileno()])
                on_failure.pop_all()
            forked = Forked(ours)
            try:
                yield forked
            finally:
                await forked.end()
        finally:
            self._running, self._used_at = self._running - 1, time.monotonic()

    async def _requests(self) -> socket.socket:
        async with self._starting:
            if not self._server or not self._server[0].is_alive:
                self.close()
                self._server = await trio.to_thread.run_sync(_start_server)
            return self._server[1]

    def close_if_idle(self) -> None:
        if not self._running and time.monotonic() - self._used_at >= _IDLE_SECONDS:
            self.close()

    def close(self) -> None:
        if self._server:
            (child, requests), self._server = self._server, None
            with child, requests:
                pass
        reap()


def _start_server() -> tuple[Child, socket.socket]:
    requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs, ExitStack() as on_failure:
        on_failure.enter_context(requests).setblocking(False)
        streams = {"stdin": theirs, "stdout": DEVNULL, "stderr": None}
        child = Child(module_command("collect"), cwd=PACKAGE_PARENT, **streams)
        on_failure.pop_all()
    return child, requests
