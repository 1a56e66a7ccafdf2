"""Reads how the running kernel was configured, where the distribution says."""

import gzip
import os
import zlib
from contextlib import suppress
from pathlib import Path

# Arch and its relatives have the first. Debian, Ubuntu and Fedora have a file in the second.
_IN_KERNEL = Path("/proc/config.gz")
_BOOT = Path("/boot")


def is_set(option: str) -> bool:
    """Says whether the option is known to be built in."""
    return f"{option}=y".encode() in _read().splitlines()


def _read() -> bytes:
    with suppress(OSError, EOFError, zlib.error):
        return gzip.decompress(_IN_KERNEL.read_bytes())
    with suppress(OSError):
        return (_BOOT / f"config-{os.uname().release}").read_bytes()
    return b""
