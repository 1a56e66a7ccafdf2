"""Reads a file as whole lines of plain text, a bounded number at a time."""

import io
import re
from collections.abc import Iterator

from ...errors import FlightrecError

# The kernel cuts a message at 1,024 bytes, and the rest is room for prefixes and escapes.
LONGEST_LINE = 2048
CHUNK_CHARACTERS = 1 << 18

_COLOUR = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]")

_UNPACK = "Unpack it first, as in: {} FILE | flightrec inspect -"
_UTF_16 = "is UTF-16 text", "Convert it: iconv -f UTF-16 -t UTF-8 FILE | flightrec inspect -"
_BY_MAGIC = {
    b"\x1f\x8b": ("is compressed with gzip", _UNPACK.format("zcat")),
    b"\xfd7zXZ": ("is compressed with xz", _UNPACK.format("xzcat")),
    b"\x28\xb5\x2f\xfd": ("is compressed with zstd", _UNPACK.format("zstdcat")),
    b"BZh": ("is compressed with bzip2", _UNPACK.format("bzcat")),
    b"PK\x03\x04": ("is a zip archive", _UNPACK.format("unzip -p")),
    b"\x7fELF": ("is a program, not a log", "Give the output of `dmesg` or `journalctl -k`."),
    b"LPKSHHRH": (
        "is a binary journal",
        "Print it first: journalctl --file FILE | flightrec inspect -",
    ),
    b"\xff\xfe": _UTF_16,
    b"\xfe\xff": _UTF_16,
}


def chunks_of(file: io.BufferedReader, name: str) -> Iterator[str]:
    """Yields chunks that each end with a newline. A line that spans chunks may lose its end."""
    head = file.peek()
    for magic, (what, remedy) in _BY_MAGIC.items():
        if head.startswith(magic):
            raise FlightrecError(f"{name} {what}", remedy)
    unfinished = ""
    with io.TextIOWrapper(file, "utf-8-sig", "backslashreplace") as text:
        while chunk := text.read(CHUNK_CHARACTERS):
            # A crash leaves a run of NULs in a syslog, right before the next boot's first line.
            lines, newline, unfinished = (unfinished + chunk.replace("\0", "")).rpartition("\n")
            unfinished = unfinished[:LONGEST_LINE]
            if newline:
                yield _plain(lines + newline)
    if unfinished:
        yield _plain(unfinished + "\n")


def _plain(text: str) -> str:
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\N{NO-BREAK SPACE}", " ")
