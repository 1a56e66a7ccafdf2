"""Turns a file's blocks into whole lines of plain text, a bounded number at a time."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from ...errors import FlightrecError

# The kernel cuts a message at 1,024 bytes, and the rest is room for prefixes and escapes.
LONGEST_LINE = 2048

_COLOUR = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]")

_UNPACK = "Unpack it first, as in: {} FILE | flightrec inspect -"
_UTF_16 = "is UTF-16 text", "Convert it: iconv -f UTF-16 -t UTF-8 FILE | flightrec inspect -"
_BY_MAGIC = {
    b"\x28\xb5\x2f\xfd": ("is compressed with zstd", _UNPACK.format("zstdcat")),
    b"PK\x03\x04": ("is a zip archive", _UNPACK.format("unzip -p")),
    b"\x7fELF": ("is a program, not a log", "Give the output of `dmesg` or `journalctl -k`."),
    b"LPKSHHRH": (
        "is a binary journal",
        "Print it first: journalctl --file FILE | flightrec inspect -",
    ),
    b"\xff\xfe": _UTF_16,
    b"\xfe\xff": _UTF_16,
}


def decoded(blocks: Iterable[bytes], name: str) -> Iterator[str]:
    utf_8 = codecs.getincrementaldecoder("utf-8-sig")("backslashreplace")
    decoder = io.IncrementalNewlineDecoder(utf_8, translate=True)
    for number, (block, following) in enumerate(pairwise(chain(filter(None, blocks), [b""]))):
        for magic, (what, remedy) in _BY_MAGIC.items():
            if not number and block.startswith(magic):
                raise FlightrecError(f"{name} {what}", remedy)
        # A crash leaves a run of NULs in a syslog, right before the next boot's first line.
        text = decoder.decode(block, final=not following)
        text = text.replace("\0", "") if "\0" in text else text
        # A last line with no newline may still be the rest of the one before it.
        yield _plain(text if following or text.endswith("\n") else text + "\n")


def chunks_of(pieces: Iterable[str]) -> Iterator[str]:
    """Yields the whole lines of each piece, if any. A line that spans pieces may lose its end."""
    unfinished = ""
    for piece in pieces:
        lines, newline, unfinished = (unfinished + piece).rpartition("\n")
        unfinished = unfinished[:LONGEST_LINE]
        yield lines + newline


def _plain(text: str) -> str:
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\N{NO-BREAK SPACE}", " ")
