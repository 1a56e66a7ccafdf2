"""Finds the deaths of display servers. A saved log cannot show the role, so names must do."""

import re
from dataclasses import replace
from signal import Signals

from ...linux.journal import COMPOSITORS
from ...model.incident import OUT_OF_MEMORY, UNKNOWN, Crash
from ...model.signals import Signal

_SERVERS = set(COMPOSITORS) - {"Xwayland"}
_X_SERVERS = {"X", "Xorg", "Xorg.bin", "kwin_x11", "cinnamon"}
_NAME, _PID, _NUMBER = r"(?P<name>[\w.-]{1,15})", r"(?P<pid>\d{1,10})", r"(?P<number>\d\d?)"
_TRAP = rf"traps: {_NAME}\[{_PID}\] "

# Each has the cause, unless it has a signal's number. These match from the start of a message.
_BY_KERNEL = {
    rf"{_NAME}\[{_PID}\]: segfault at ": "SIGSEGV",
    _TRAP + "general protection": "SIGSEGV",
    _TRAP + "trap int3": "SIGTRAP",
    _TRAP + "trap invalid opcode": "SIGILL",
    _TRAP + "trap divide error": "SIGFPE",
    _TRAP + "trap ": UNKNOWN,
    rf"([\w ()]*ut of memory[\w ()]*: )?Killed process {_PID} \({_NAME}\)": OUT_OF_MEMORY,
}
_BY_PROGRAMS = (
    rf"Process {_PID} \({_NAME}\) of user \d+ "
    rf"(dumped|terminated abn(ormally with signal {_NUMBER}/)?)",
    rf"KCrash: Application '{_NAME}' crashing",
    rf"KCrash: Application Name = {_NAME} path = \S+ pid = {_PID}",
    rf"(?P<name>GNOME Shell) crashed with signal {_NUMBER}",
    rf"Caught signal {_NUMBER} \([^)]+\)\. Server aborting",
)
# Xwayland's last words are Xorg's. Its backtrace, or the compositor's tag, gives it away.
_BACKTRACE = r"\(EE\) 0: (?P<program>\S+)"
_TAG = re.compile(r"(?:\S+ ){0,3}?(?P<tag>\S+?)\[(?P<pid>\d{1,10})\]: ")

PATTERNS = (*_BY_KERNEL, *_BY_PROGRAMS, _BACKTRACE)
_KERNEL_RULES = [(re.compile(pattern), cause) for pattern, cause in _BY_KERNEL.items()]
_PROGRAM_RULES = [re.compile(pattern) for pattern in _BY_PROGRAMS]


class Crashes:
    """Takes the lines of a log in the order of the file."""

    def __init__(self) -> None:
        self._is_xwayland = False

    def by_kernel(self, text: str, time: int) -> Signal | None:
        for pattern, cause in _KERNEL_RULES:
            if match := pattern.match(text):
                return _signal(match, time, match["name"], match["pid"], cause)
        return None

    def by_program(self, text: str, time: int) -> Signal | None:
        if "(EE)" in text and (frame := re.search(_BACKTRACE, text)):
            self._is_xwayland = "Xwayland" in frame["program"]
        match = next(filter(None, (pattern.search(text) for pattern in _PROGRAM_RULES)), None)
        if not match:
            return None
        words, tag = match.groupdict(), _TAG.match(text)
        name = words.get("name", "Xorg").replace("GNOME Shell", "gnome-shell")
        writer = tag["tag"].rpartition("/")[2] if tag else ""
        if "name" not in words and (self._is_xwayland or _is_of_wayland(writer)):
            return None
        pid = words.get("pid") or (tag["pid"] if tag and writer == name else None)
        names = {str(signal.value): signal.name for signal in Signals}
        return _signal(match, time, name, pid, names.get(words.get("number", ""), UNKNOWN))


def _is_of_wayland(tag: str) -> bool:
    return tag in _SERVERS - _X_SERVERS or "wayland" in tag or tag.startswith("org.gnome.Shell")


def _signal(
    match: re.Match[str], time: int, name: str, pid: str | None, cause: str
) -> Signal | None:
    if name not in _SERVERS:
        return None
    crash = Crash(name, int(pid) if pid else None, cause)
    # One death is told by the kernel, the program and systemd.
    return replace(Signal.of_crash(time, crash, match.string[match.start() :]), series=None)
