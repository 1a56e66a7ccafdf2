"""Turns the BPF C into instructions, with the distribution's bcc in a child process."""

import json
import os
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from ..durable import read_own_json, write_json
from ..errors import FlightrecError
from ..model import Json
from . import bcc_child, layout, tables

SOURCES = Path(__file__).with_name("bpf")
PROGRAMS = (
    *("on_message", "learn", "append", "on_module_load"),
    *("enter_commit", "leave_commit", "look"),
    *("on_buffer", "on_frame", "on_job", "on_fence", "maintenance", "find_symbol"),
)
ARCHITECTURES = ("x86_64", "aarch64")
# The distribution's bcc is for the distribution's Python, which a virtual environment hides.
PYTHONS = ("/usr/bin/python3", sys.executable)
DEADLINE_SECONDS = 150


def fingerprint() -> int:
    """Changes whenever the program or the layout of its maps does."""
    modules = ("layout.py", "planner.py", "tables.py")
    paths = [*sorted(SOURCES.iterdir()), *map(SOURCES.with_name, modules)]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


def programs(cache: Path) -> dict[str, bytes]:
    """The instructions do not depend on the kernel, so one compile lasts until an upgrade."""
    compiled = _from_cache(cache)
    if compiled is None:
        compiled = compile_for(os.uname().machine)
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            write_json(cache, compiled | {"key": _cache_key(compiled["bcc"])})
    return {name: bytes.fromhex(code) for name, code in compiled["code"].items()}


def _cache_key(bcc_file: str) -> list[object]:
    return [fingerprint(), os.uname().machine, os.stat(bcc_file).st_mtime_ns]


def _from_cache(cache: Path) -> Json | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        compiled: Json = read_own_json(cache)
        if compiled["key"] == _cache_key(compiled["bcc"]):
            return compiled
    return None


def compile_for(architecture: str) -> Json:
    if architecture not in ARCHITECTURES:
        raise FlightrecError(
            f"the eBPF probes do not know the calling convention of {architecture}",
            'They run on x86-64 and arm64. Set backend = "kmsg" in /etc/flightrec.toml.',
        )
    constants = layout.c_constants() | tables.c_constants()
    cflags = [
        f"-I{SOURCES}",
        f"-DARCH_{architecture}",
        *(f"-D{name}={value}" for name, value in constants.items()),
    ]
    arguments = [bcc_child.__file__, str(SOURCES / "probe.c"), ",".join(PROGRAMS), *cflags]
    for python in filter(os.path.exists, PYTHONS):
        child = _run([python, "-I", *arguments])
        if child.returncode == 0:
            return dict(json.loads(child.stdout))
        if child.returncode != bcc_child.EXIT_NO_BCC:
            lines = child.stderr.splitlines() or [f"exit status {child.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[-1])
            raise FlightrecError(
                f"bcc could not compile the probes: {cause}",
                "Please report this to flightrec, with your distribution's version of bcc.",
            )
    raise FlightrecError(
        "bcc is not installed",
        "Install python3-bpfcc (Debian, Ubuntu), python3-bcc (Fedora) or python-bcc (Arch), "
        "not the bcc on PyPI. Then run: sudo systemctl restart flightrec",
    )


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, capture_output=True, errors="replace", timeout=DEADLINE_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise FlightrecError(
            f"bcc did not finish compiling the probes in {DEADLINE_SECONDS} s",
            "When the machine is less busy, run: sudo systemctl restart flightrec",
        ) from None
