"""Asks logind who is at the screen, and tells a login screen from a person."""

import ctypes
import functools
import pwd
from contextlib import suppress

# systemd reserves these for login screens, and from GDM 49 each greeter gets a passing one.
_GREETER_UIDS = range(60578, 60706)
_GREETER_ACCOUNTS = (
    *("gdm", "Debian-gdm", "sddm", "plasmalogin", "lightdm"),
    *("greeter", "greetd", "_greetd", "cosmic-greeter"),
)
_FIRST_PERSON = 1000
_ACTIVE, _ONLINE = 1, 0


def is_at_screen(uid: int) -> bool:
    """Says whether a person's own login is in front on some seat. A login screen's is not."""
    return any(seat and kind.startswith("user") for seat, kind in _sessions(uid, _ACTIVE))


def is_at_login_screen(uid: int) -> bool:
    """Says whether a user is running a login screen, and has no session of a person's."""
    kinds = {kind for _, kind in _sessions(uid, _ONLINE)}
    is_person = any(kind.startswith("user") for kind in kinds)
    return ("greeter" in kinds and not is_person) or is_greeter_account(uid)


def is_greeter_account(uid: int) -> bool:
    """Says whether the uid is one that only login screens get, even if none is running now."""
    with suppress(KeyError):
        if 0 < uid < _FIRST_PERSON:
            return pwd.getpwuid(uid).pw_name in _GREETER_ACCOUNTS
    return uid in _GREETER_UIDS


def session_of(pid: int, uid: int) -> tuple[str, str] | None:
    """Gives the type and the desktop of a process's session, or else of its user's graphical one.

    A compositor that runs as a user's service is in no session of its own.
    """
    session = _ask("sd_pid_get_session", pid) or _ask("sd_uid_get_display", ctypes.c_uint32(uid))
    return (_of_session("type", session), _of_session("desktop", session)) if session else None


def _sessions(uid: int, which: int) -> list[tuple[str, str]]:
    """Gives the seat and the class of each of the user's sessions."""
    if not (logind := _logind()):
        return []
    names = ctypes.POINTER(ctypes.c_void_p)()
    count = logind.sd_uid_get_sessions(ctypes.c_uint32(uid), which, ctypes.byref(names))
    sessions = [_take(names[index]) for index in range(count)]
    logind.free(names)
    return [(_of_session("seat", it), _of_session("class", it)) for it in sessions]


def _of_session(what: str, session: str) -> str:
    return _ask(f"sd_session_get_{what}", session.encode())


def _ask(function: str, argument: object) -> str:
    answer = ctypes.c_void_p()
    if logind := _logind():
        logind[function](argument, ctypes.byref(answer))
    return _take(answer.value)


def _take(address: int | None) -> str:
    """Reads a string that logind's library has allocated, and frees it."""
    if not address or not (logind := _logind()):
        return ""
    text = ctypes.string_at(address).decode(errors="backslashreplace")
    logind.free(ctypes.c_void_p(address))
    return text


@functools.cache
def _logind() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libsystemd.so.0")
    except OSError:
        return None
