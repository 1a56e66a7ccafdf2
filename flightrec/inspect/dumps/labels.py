"""Finds Mesa's name and applications' labels (flightrec_intel.h) in a buffer's data."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_MESA_MAGIC = struct.pack("<4Q", *(0xFFEEDDCCBBAA9988, 0x7766554433221100) * 2)
# Blocks follow it, each with its type and its whole length.
_MESA_BLOCK = struct.Struct("<II")
_END, _DRIVER = 1, 2
_MOST_BLOCKS = 16

_LABEL_MAGIC = b"flightrec label\0"
# After the magic: the version, the size of what is labelled, and the text.
_LABEL = struct.Struct("<16xII104s")
_MOST_LABELS = 64


class Label(NamedTuple):
    # The offset of the labelled data, which follows the label.
    offset: int
    size: int
    text: str


def mesa_name(data: bytes) -> str | None:
    """Returns the name that Mesa left in a buffer, such as "Iris 22.3.6 build"."""
    if (at := data.find(_MESA_MAGIC)) < 0:
        return None
    at += len(_MESA_MAGIC)
    for _ in range(_MOST_BLOCKS):
        kind, length = _MESA_BLOCK.unpack(data[at : at + _MESA_BLOCK.size].ljust(8, b"\0"))
        if kind == _DRIVER:
            return _text(data[at + _MESA_BLOCK.size : at + min(length, 256)])
        if kind == _END:
            break
        at += length
    return "a driver of Mesa"


def labels_in(data: bytes) -> Iterator[Label]:
    at = -1
    # Data comes without the zeros at its end, which may be those of a label.
    for _ in range(_MOST_LABELS):
        if (at := data.find(_LABEL_MAGIC, at + 1)) < 0:
            return
        version, size, text = _LABEL.unpack(data[at : at + _LABEL.size].ljust(_LABEL.size, b"\0"))
        if version:
            yield Label(at + _LABEL.size, size, _text(text))


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="backslashreplace").strip()
