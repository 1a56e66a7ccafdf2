"""Defines a display server, which is any process that is a DRM master, and a press of a key."""

from dataclasses import dataclass, field
from enum import StrEnum

from ..units import SECOND

# A healthy server on a busy machine can take this long to read a flip's event.
SLOW_READ_NS = 4 * SECOND


class ServerState(StrEnum):
    DRAWING = "drawing"
    IDLE = "idle"
    BLANKED = "blanked"
    SWITCHED_AWAY = "switched-away"
    # systemd has frozen it, because the machine is about to sleep.
    SUSPENDING = "suspending"
    STOPPED = "stopped"
    BLOCKED = "blocked"
    FLIP_UNREAD = "flip-unread"
    IN_HANDLER = "in-crash-handler"
    REFUSED = "refused"
    CRASHED = "crashed"
    GONE = "gone"

    @property
    def is_stuck(self) -> bool:
        """Says whether the screen is frozen for as long as this lasts."""
        return self in (self.STOPPED, self.BLOCKED, self.FLIP_UNREAD, self.IN_HANDLER, self.REFUSED)

    @property
    def is_over(self) -> bool:
        return self in (self.CRASHED, self.GONE)

    @property
    def has_the_screen(self) -> bool:
        return not self.is_over and self != self.SWITCHED_AWAY

    @property
    def text(self) -> str:
        return _TEXTS.get(self, self.value)


_TEXTS = {
    ServerState.BLANKED: "idle, with the screen blanked",
    ServerState.SWITCHED_AWAY: "switched away from",
    ServerState.SUSPENDING: "frozen for sleep",
    ServerState.STOPPED: "stopped by a signal or a debugger",
    ServerState.BLOCKED: "blocked in the kernel",
    ServerState.FLIP_UNREAD: "leaving a finished flip's event unread",
    ServerState.IN_HANDLER: "held up in its crash handler",
    ServerState.REFUSED: "having its commits refused",
    ServerState.GONE: "no longer running as one",
}


@dataclass(frozen=True)
class DisplayServer:
    name: str
    pid: int
    uid: int
    state: ServerState
    # When it was first seen.
    since: int = 0
    # When a request of its to change the picture last succeeded, and when it left the role.
    committed: int | None = None
    ended: int | None = None
    # Whether it crashed in a way that makes a core dump.
    dumps_core: bool = False
    # The paths of its executable and of the files that it logs to, noted while it ran.
    program: str | None = None
    logs: list[str] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return self.state.is_stuck or self.state == ServerState.CRASHED


def in_order(servers: list[DisplayServer], pid: int | None = None) -> list[DisplayServer]:
    """Puts first the server that a report is about, and last those that have merely left.

    That is the one with this pid, or else one that has failed, or else the one in use. A crash no
    longer leads once a newer server has taken the screen.
    """
    newest = max((server.since for server in servers if server.state.has_the_screen), default=0)

    def importance(server: DisplayServer) -> tuple[int, ...]:
        is_replaced = server.ended is not None and server.ended < newest
        return (
            server.pid == pid,
            server.has_failed and not is_replaced,
            server.state.has_the_screen,
            server.state != ServerState.GONE,
            server.committed or server.since,
        )

    return sorted(servers, key=importance, reverse=True)


def last_frame(servers: list[DisplayServer] | None) -> int | None:
    return max((server.committed or 0 for server in servers or ()), default=0) or None


class Key(StrEnum):
    POWER_BUTTON = "power-button"
    SYSRQ = "sysrq"

    @property
    def text(self) -> str:
        return "SysRq" if self == Key.SYSRQ else "the power button"


@dataclass(frozen=True)
class Press:
    """Says when someone may have given up on the machine, and how things stood then."""

    key: Key
    time: int
    # None if they are not watched.
    servers: list[DisplayServer] | None
