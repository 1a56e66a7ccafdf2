"""Finds who is asking, and what they may do."""

import grp
import math
import os
import socket
import struct
from array import array
from contextlib import suppress
from dataclasses import dataclass

import trio

from ...errors import FlightrecError
from ...linux import logins, processes
from ..threads import in_abandonable_thread

GROUP = "flightrec"

_SO_PEERGROUPS = 59
# The most that Python's getsockopt() takes: 256 groups.
_GROUPS_BYTES = 1024
_LOOKUP_SECONDS = 5
_LOOKUP_LASTS_SECONDS = 30
_JOIN = f"join the group: sudo usermod -aG {GROUP} $USER, then log in again."


def credentials(connection: socket.socket) -> tuple[int, int, int]:
    """Gives the pid, uid and gid that the kernel noted at connect(), which outlast the process."""
    return struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))


@dataclass(frozen=True)
class Peer:
    """Names the process at the other end of a connection, as the kernel vouches for it."""

    pid: int
    uid: int
    groups: frozenset[int]
    name: str | None

    @classmethod
    def of(cls, connection: socket.socket) -> "Peer":
        pid, uid, gid = credentials(connection)
        groups = {gid}
        with suppress(OSError):
            groups.update(
                array("I", connection.getsockopt(socket.SOL_SOCKET, _SO_PEERGROUPS, _GROUPS_BYTES))
            )
        return cls(pid, uid, frozenset(groups), processes.name(pid))


class _GroupLookup:
    """Looks the group up seldom, as a slow network service would take up the captures' threads."""

    def __init__(self) -> None:
        self._gid: int | None = None
        self._stale_at = -math.inf
        self._lock = trio.Lock()

    async def gid(self) -> int | None:
        async with self._lock:
            if trio.current_time() >= self._stale_at:
                self._gid = None
                with suppress(KeyError), trio.move_on_after(_LOOKUP_SECONDS):
                    group = await in_abandonable_thread(grp.getgrnam, GROUP)
                    self._gid = group.gr_gid
                self._stale_at = trio.current_time() + _LOOKUP_LASTS_SECONDS
        return self._gid


_group = _GroupLookup()


async def is_administrator(peer: Peer) -> bool:
    return peer.uid in (0, os.geteuid()) or await _group.gid() in peer.groups


async def require_administrator(peer: Peer, action: str) -> None:
    if not await is_administrator(peer):
        raise FlightrecError(
            f"only root and the group {GROUP} may {action}", f"Use sudo, or {_JOIN}"
        )


async def require_reader(peer: Peer) -> None:
    if not await is_administrator(peer) and not logins.is_at_screen(peer.uid):
        raise FlightrecError(
            f"only root, the group {GROUP} and the user at the screen may read reports",
            f"Use sudo, or {_JOIN}",
        )
