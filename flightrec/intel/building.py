"""Builds the logger's preload from its source, once for each version of it."""

import hashlib
import os
from pathlib import Path

from ..errors import FlightrecError, explaining
from ..linux.syscalls import process_abi

_SOURCES = Path(__file__).parent / "preload"
_BUILD_SECONDS = 600
_HEADER = Path(__file__).parent.parent / "include/flightrec_intel.h"
_FLAGS = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-fvisibility=hidden")
# Binding at load time keeps the dynamic linker out of the code that holds the logger's lock.
_LINKING = ("-pthread", "-ldl", "-Wl,-z,now")
_INSTALL = (
    "Install a C compiler and libc's headers (Debian: apt install gcc libc6-dev; "
    "Fedora: dnf install gcc glibc-devel), or name a compiler in CC."
)


def preload_library() -> Path:
    """Returns the library's path in the user's cache, building it first if it is not there."""
    if (abi := process_abi()) != "x86-64":
        raise FlightrecError(
            f"the batch logger is for x86-64, and this system is {abi or os.uname().machine}",
            "Run it on the machine that has the Intel GPU.",
        )
    compiler = os.environ.get("CC", "").strip() or "cc"
    sources = sorted(path for path in _SOURCES.iterdir() if path.suffix in (".c", ".h", ".S"))
    key = hashlib.sha256(repr((compiler, _FLAGS, _LINKING)).encode())
    for path in (*sources, _HEADER):
        key.update(path.read_bytes())
    library = _cache_directory() / f"intel-log-{key.hexdigest()[:16]}.so"
    with explaining(
        f"cannot build the logger in {library.parent}",
        "Set XDG_CACHE_HOME to a directory that you can write to.",
    ):
        if not library.exists():
            _build(compiler, [path for path in sources if path.suffix != ".h"], library)
    return library


def _cache_directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache")) / "flightrec"


def _build(compiler: str, sources: list[Path], library: Path) -> None:
    import shlex
    import tempfile

    from .. import children

    library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Two builds at once each rename a whole library into place.
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        built = Path(scratch, library.name)
        arguments = [*_FLAGS, f"-I{_HEADER.parent}", *map(str, sources), "-o", str(built)]
        try:
            result = children.run([*shlex.split(compiler), *arguments, *_LINKING], _BUILD_SECONDS)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise FlightrecError(f"cannot run {compiler}: {reason}", _INSTALL) from error
        if result.status != 0 or not built.exists():
            lines = result.complaints.splitlines() or [f"exit status {result.status}"]
            reason = next((line for line in lines if "error" in line.lower()), lines[-1])
            raise FlightrecError(f"{compiler} cannot build the logger: {reason}", _INSTALL)
        built.replace(library)
