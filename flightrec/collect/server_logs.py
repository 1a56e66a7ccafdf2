"""Collects the ends of the files that display servers log to, and a stuck one's threads."""

import glob
import os
import pwd
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..model.evidence import Evidence, Subject
from ..model.servers import DisplayServer
from ..units import KIB, SECOND
from . import compositor, tasks

_MOST_FILES, _MOST_LINES, _MOST_BYTES = 6, 300, 64 * KIB
# How long a session may log before its server shows anything.
_START_SECONDS = 60
# Where a server's lines go without its holding the file, and where it leaves a crash report.
_IN_HOME = (
    ".cache/hyprland/hyprlandCrashReport{pid}.txt",
    ".local/share/xorg/Xorg.*.log",
    ".local/share/xorg/Xorg.*.log.old",
    ".local/share/sddm/*-session.log",
    ".xsession-errors",
)
_OF_USER = ("/run/user/{uid}/hypr/*/hyprland.log",)
# An X server that is set-uid writes these for any user.
_OF_ROOT = ("/var/log/Xorg.*.log", "/var/log/Xorg.*.log.old")
# Debian's Xsession logs every variable of the user's.
_ENVIRONMENT = "dbus-update-activation-environment: setting "


def of_servers(subject: Subject) -> Evidence:
    evidence = Evidence()
    for server in compositor.servers_of(subject, with_gone=True):
        is_stuck = server.state.is_stuck and not subject.boot_began
        if is_stuck and (threads := tasks.threads_of(server.pid)):
            evidence.sections[f"Threads of {server.name}"] = threads
        try:
            with _rights_of(server.uid) as home:
                # Redaction would hide all of a path in a home.
                for path, text in _tails(server, home, subject.boot_began or _began(server)):
                    evidence.sections.setdefault(f"End of {os.path.basename(path)}", text)
        except OSError as error:
            evidence.missing.append(f"the log files of {server.name}: {error.strerror}")
    return evidence


def _began(server: DisplayServer) -> float:
    """Gives the wall time before which a log that it does not hold is an earlier session's."""
    monotonic = max(server.since / SECOND - _START_SECONDS, 0)
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + monotonic


@contextmanager
def _rights_of(uid: int) -> Iterator[str | None]:
    """Takes on a user's rights, as that user controls the paths. Gives the home directory.

    The real user stays root, so that the daemon can still end this process, and the user cannot.
    """
    user = None
    with suppress(KeyError):
        user = pwd.getpwuid(uid)
    home = user and user.pw_dir
    if uid == os.geteuid():
        yield home
        return
    own_uid, own_gid = os.geteuid(), os.getegid()
    os.setgroups([])
    os.setegid(user.pw_gid if user else 65534)
    os.seteuid(uid)
    try:
        yield home
    finally:
        os.seteuid(own_uid)
        os.setegid(own_gid)


def _tails(server: DisplayServer, home: str | None, since: float) -> Iterator[tuple[str, str]]:
    in_home = (f"{glob.escape(home)}/{name}" for name in _IN_HOME) if home else ()
    usual = (
        pattern.replace("{pid}", str(server.pid)).replace("{uid}", str(server.uid))
        for pattern in (*in_home, *_OF_USER)
    )
    owners = dict.fromkeys(server.logs, server.uid)
    owners |= {os.path.realpath(p): server.uid for pattern in usual for p in glob.glob(pattern)}
    owners |= {path: 0 for pattern in _OF_ROOT for path in glob.glob(pattern)}
    found = 0
    for path, owner in owners.items():
        with suppress(OSError):
            if found < _MOST_FILES and (
                text := _tail(path, owner, 0 if path in server.logs else since)
            ):
                found += 1
                yield path, text


def _tail(path: str, owner: int, since: float) -> str:
    # Merely opening a device or a pipe can do harm, or wait for ever.
    handle = os.open(path, os.O_PATH)
    try:
        status, link = os.fstat(handle), f"/proc/self/fd/{handle}"
        is_theirs = stat.S_ISREG(status.st_mode) and status.st_uid == owner
        # Root's server may log to a directory in which a user can put links.
        if not is_theirs or os.readlink(link) != path or status.st_mtime < since:
            return ""
        with open(link, "rb") as file:
            start = file.seek(max(status.st_size - _MOST_BYTES, 0))
            lines = file.read(_MOST_BYTES).decode(errors="backslashreplace").splitlines()
    finally:
        os.close(handle)
    # A line that has lost its start could slip past redaction.
    whole = [line for line in lines[bool(start) :] if not line.startswith(_ENVIRONMENT)]
    return "\n".join(whole[-_MOST_LINES:])
