"""Collects the ends of the files that display servers log to."""

import glob
import os
import pwd
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..linux import processes
from ..linux.rights import rights_of
from ..model.evidence import EVERYONE, Evidence, Subject
from ..model.servers import DisplayServer
from ..units import KIB, SECOND
from . import compositor

_MOST_FILES, _MOST_LINES, _MOST_BYTES = 6, 300, 64 * KIB
# Where a server's lines go without its holding the file, and where it leaves a crash report.
_CRASH_REPORT = "hyprland/hyprlandCrashReport{pid}.txt"
_IN_HOME = (
    f".cache/{_CRASH_REPORT}",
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
# It also adds each login to the same file, and begins with this.
_NEW_LOGIN = "Xsession: X session started for "


def paths_of(pid: int) -> list[str]:
    """Gives the logs that only a running server tells of: those it holds, and a moved cache's."""
    paths = processes.log_files(pid)
    cache = processes.name(pid) == "Hyprland" and processes.variable(pid, "XDG_CACHE_HOME")
    if cache and os.path.isabs(cache):
        report = os.path.normpath(f"{cache}/{_CRASH_REPORT.format(pid=pid)}")
        # One that is there already is an earlier process's.
        paths += [] if os.path.lexists(report) else [report]
    return paths


def of_servers(subject: Subject) -> Evidence:
    evidence, is_of_this_boot = Evidence(), not subject.boot_began
    # A server that has left for another is an earlier login's, unless its unit has just failed.
    for server in compositor.servers_of(subject, with_gone=bool(subject.unit)):
        began = _began(server, subject)
        try:
            with _rights_of(server.uid) as home:
                for path, owner, text in _tails(server, home, began, is_of_this_boot):
                    # Redaction would hide all of a path in a home.
                    evidence.of_user(owner).logs.setdefault(os.path.basename(path), text)
        except OSError as error:
            evidence.missing.append(f"the log files of {server.name}: {error.strerror}")
    return evidence


def _began(server: DisplayServer, subject: Subject) -> float:
    """Gives the wall time before which a log that it does not hold is an earlier login's."""
    if subject.to_wall_time is not None:
        return (server.since + subject.to_wall_time) / SECOND
    if not server.state.is_over and (running := processes.stat(server.pid)):
        return _booted() + running.start_time / os.sysconf("SC_CLK_TCK")
    return time.time() - time.monotonic() + server.since / SECOND


def _booted() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


@contextmanager
def _rights_of(uid: int) -> Iterator[str | None]:
    """Takes on a user's rights, as that user controls the paths. Gives the home directory."""
    user = None
    with suppress(KeyError):
        user = pwd.getpwuid(uid)
    with rights_of(uid, user.pw_gid if user else 65534):
        yield user and user.pw_dir


def _tails(
    server: DisplayServer, home: str | None, began: float, is_of_this_boot: bool
) -> Iterator[tuple[str, int, str]]:
    """Yields the path of each log of the server's login, whose evidence it is, and its end."""
    in_home = (f"{glob.escape(home)}/{name}" for name in _IN_HOME) if home else ()
    usual = (
        pattern.replace("{pid}", str(server.pid)).replace("{uid}", str(server.uid))
        for pattern in (*in_home, *_OF_USER)
    )
    owners = dict.fromkeys(server.logs, server.uid)
    owners |= {os.path.realpath(p): server.uid for pattern in usual for p in glob.glob(pattern)}
    of_root = {path: 0 for pattern in _OF_ROOT for path in glob.glob(pattern)}
    found = 0
    for path, owner in (owners | of_root).items():
        with suppress(OSError):
            status = os.stat(path)
            is_earlier = status.st_mtime < began and path not in server.logs
            is_later = not is_of_this_boot and _booted() < status.st_mtime <= time.time()
            if (
                found < _MOST_FILES
                and not (is_earlier or is_later)
                and (text := _tail(path, owner))
            ):
                found += 1
                is_public = path in of_root and status.st_mode & stat.S_IROTH
                yield path, EVERYONE if is_public else server.uid, text


def _tail(path: str, owner: int) -> str:
    # Merely opening a device or a pipe can do harm, or wait for ever.
    handle = os.open(path, os.O_PATH)
    try:
        status, link = os.fstat(handle), f"/proc/self/fd/{handle}"
        is_theirs = stat.S_ISREG(status.st_mode) and status.st_uid == owner
        # Root's server may log to a directory in which a user can put links.
        if not is_theirs or os.readlink(link) != path:
            return ""
        with open(link, "rb") as file:
            start = file.seek(max(status.st_size - _MOST_BYTES, 0))
            lines = file.read(_MOST_BYTES).decode(errors="backslashreplace").splitlines()
    finally:
        os.close(handle)
    # A line that has lost its start could slip past redaction.
    whole = [line for line in lines[bool(start) :] if not line.startswith(_ENVIRONMENT)]
    login = max((at for at, line in enumerate(whole) if line.startswith(_NEW_LOGIN)), default=0)
    return "\n".join(whole[login:][-_MOST_LINES:])
