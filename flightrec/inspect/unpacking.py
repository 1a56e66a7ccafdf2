"""Unpacks what `inspect` is given, if it is packed with gzip, bzip2 or xz."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from ..errors import FlightrecError, explaining
from ..units import GIB, MIB, format_size

LARGEST_FILE = 256 * MIB
LARGEST_ARCHIVE = GIB

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_TAR_MAGIC = slice(257, 262)


def is_archive(head: bytes) -> bool:
    return head[_TAR_MAGIC] == b"ustar"


@contextmanager
def unpacked(file: io.BufferedReader, name: str) -> Iterator[tuple[IO[bytes], str | None]]:
    """Gives the file's content, and why that ends early if it does.

    Unpacking is far quicker than reading a log. It is all done first, so that a refusal is prompt.
    """
    opener = next((o for magic, o in _OPENERS.items() if file.peek().startswith(magic)), None)
    if not opener:
        yield file, None
        return
    with SpooledTemporaryFile(16 * MIB) as content:
        with explaining(f"cannot unpack {name}", "Set TMPDIR to a directory with free space."):
            damage = _copy(opener(file), content, name)
        if damage and not content.tell():
            raise FlightrecError(f"{name} is damaged: {damage}", "Copy or download it again.")
        content.seek(0)
        yield content, damage


def _copy(packed: io.BufferedIOBase, content: IO[bytes], name: str) -> str | None:
    head = b""
    while True:
        try:
            chunk = packed.read1(MIB)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            return str(error)
        if not chunk:
            return None
        head += chunk[: _TAR_MAGIC.stop - len(head)]
        limit = LARGEST_ARCHIVE if is_archive(head) else LARGEST_FILE
        if content.tell() + len(chunk) > limit:
            raise FlightrecError(
                f"{name} unpacks to more than the limit of {format_size(limit)}",
                "Unpack it yourself, as in: zcat FILE | flightrec inspect -",
            )
        content.write(chunk)
