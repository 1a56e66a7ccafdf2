"""Builds the logger's preload from its source, once for each version of it."""

import hashlib
import os
from pathlib import Path

from .. import native
from ..errors import FlightrecError, explaining
from ..linux.syscalls import process_abi
from .cache import cache_directory

_SOURCES = Path(__file__).parent / "preload"
_PREBUILT = native.PREBUILT / "intel-log.so"
_ABI = "x86-64"
_HEADER = Path(__file__).parent.parent / "include/flightrec_intel.h"
_FLAGS = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-fvisibility=hidden")
# Binding at load time keeps the dynamic linker out of the code that holds the logger's lock.
_LINKING = ("-pthread", "-ldl", "-Wl,-z,now")


def preload_library() -> Path:
    """Returns the library's path in a package, or else in the user's cache, where it is built."""
    if (abi := process_abi()) != _ABI:
        raise FlightrecError(
            f"the batch logger is for x86-64, and this system is {abi or os.uname().machine}",
            "Run it on the machine that has the Intel GPU.",
        )
    if _PREBUILT.exists():
        return _PREBUILT
    sources = sorted(path for path in _SOURCES.iterdir() if path.suffix in (".c", ".h", ".S"))
    key = hashlib.sha256(repr((native.compiler(), _FLAGS, _LINKING)).encode())
    for path in (*sources, _HEADER):
        key.update(path.read_bytes())
    library = cache_directory() / f"intel-log-{key.hexdigest()[:16]}.so"
    with explaining(
        f"cannot build the logger in {library.parent}",
        "Set XDG_CACHE_HOME to a directory that you can write to.",
    ):
        if not library.exists():
            library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _build(library)
    return library


def prebuild(directory: Path) -> None:
    if process_abi() == _ABI:
        _build(directory / _PREBUILT.name, "-g", "-Wl,-z,relro")


def _build(library: Path, *flags: str) -> None:
    sources = sorted(_SOURCES.glob("*.[cS]"))
    options = [*_FLAGS, *flags, f"-I{_HEADER.parent}"]
    native.build("the logger", [*options, *sources, *_LINKING], library)
