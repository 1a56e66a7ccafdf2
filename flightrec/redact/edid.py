"""Finds the bytes of an EDID that tell one monitor from another of its model."""

import re
from collections.abc import Iterator
from enum import Enum, auto

HEADER = bytes.fromhex("00ffffffffffff00")
BLOCK = 128

_SERIAL_NUMBER = range(12, 16)
_FIRST_DESCRIPTOR = 54
_CTA, _DISPLAY_ID = 0x02, 0x70
_EXTENSIONS = (_CTA, 0x10, 0x40, 0x50, 0x60, _DISPLAY_ID, 0xF0)
# Where the private bytes lie in a DisplayID data block: product, serial, tile and container.
_DISPLAY_ID_FIELDS = {
    0x00: (5, 9),
    0x20: (5, 9),
    0x0A: (0, BLOCK),
    0x12: (18, 22),
    0x28: (18, 22),
    0x29: (0, 16),
}
_SERIAL_TEXT = re.compile(rb"\0\0\0\xff\0([\n -~]{1,13})")
_ANY_SERIAL_TEXT = re.compile(rb"\0\0\0\xff\0(.{1,13})", re.DOTALL)
# What is left of a serial descriptor when the line with its tag was lost. A name is passed over.
_STRAY_TEXT = re.compile(
    rb"\0\0\0[\xfc\xfe]\0.{0,13}|([0-9A-Z]{5,13}|[0-9A-Z]{2,4}(?=\n[ \0]))", re.DOTALL
)
# Microsoft's vendor block, which has a container ID.
_CONTAINER_ID = re.compile(rb"\x75\x5c\x12\xca..(.{1,16})", re.DOTALL)
_TAIL = 17


class Fallback(Enum):
    """A fallback says what to hide of bytes whose offset in an EDID is unknown."""

    # They may be anything: only a serial descriptor.
    DESCRIPTOR = auto()
    # They are whole rows of an EDID: also what reads like the rest of one.
    TEXT = auto()
    # They are an EDID in pieces of any size.
    EVERYTHING = auto()


def is_blank(number: bytes) -> bool:
    """Tells whether a serial number is the filler of a maker that gives none."""
    return number in (b"\0\0\0\0", b"\1\1\1\1", b"\1\0\0\0")


class EdidStream:
    """Follows the EDID bytes from one source, a piece at a time."""

    def __init__(self, fallback: Fallback, serials: set[str]) -> None:
        self._fallback = fallback
        self._serials = serials
        # The block so far, or None if the offset in the EDID is unknown.
        self._block: bytes | None = None
        self._tail = b""
        self._bytes_to_hide = 0

    @property
    def knows_offset(self) -> bool:
        return self._block is not None

    def begin_block(self) -> None:
        self._block = b""

    def lose_offset(self) -> None:
        if self._block:
            self._bytes_to_hide = BLOCK - len(self._block)
        self._block = None

    def private(self, piece: bytes) -> set[int]:
        """Takes the next piece, and returns the indexes in it to hide."""
        window, start = self._tail + piece, len(self._tail)
        self._tail = window[-_TAIL:]
        hidden = {at - start for at in _spans(_SERIAL_TEXT, window) if at >= start}
        done = 0
        header = window.find(HEADER, max(start - len(HEADER) + 1, 0))
        while header >= 0:
            begin = max(header - start, 0)
            hidden.update(self._follow(piece, done, begin, window))
            self._block, self._bytes_to_hide, done = window[header:start], 0, begin
            header = window.find(HEADER, header + len(HEADER))
        if self._block is None and len(piece) >= 16 and _begins_base(piece[:8]):
            self._block = b""
        return hidden.union(self._follow(piece, done, len(piece), window))

    def _follow(self, piece: bytes, at: int, end: int, window: bytes) -> Iterator[int]:
        while at < end and self._block is not None:
            known = len(self._block)
            block = self._block + piece[at : min(end, at + BLOCK - known)]
            if block[0] not in _EXTENSIONS and not _begins_base(block[:8]):
                self._block = None
                break
            yield from (at + n - known for n in _private_in_block(block) if known <= n < len(block))
            at += len(block) - known
            self._block = block
            if len(block) == BLOCK:
                self._serials.update(_serials_of(block))
                is_last = block[0] not in _EXTENSIONS and not block[-2]
                self._block = None if is_last else b""
        if at == end:
            return
        if self._fallback is Fallback.EVERYTHING or self._bytes_to_hide:
            self._bytes_to_hide = max(self._bytes_to_hide - (end - at), 0)
            yield from range(at, end)
        elif self._fallback is Fallback.TEXT:
            start = len(window) - len(piece)
            yield from (n - start for n in _spans(_STRAY_TEXT, window) if at <= n - start < end)


def _begins_base(first: bytes) -> bool:
    """Recognises an EDID's header despite three wrong bytes: the kernel dumps damaged EDIDs."""
    wrong = sum(a != b for a, b in zip(first, HEADER, strict=False))
    return wrong <= (3 if len(first) == len(HEADER) else 0)


def _spans(pattern: re.Pattern[bytes], data: bytes, start: int = 0) -> Iterator[int]:
    for match in pattern.finditer(data, start):
        yield from range(*match.span(1))


def _private_in_block(block: bytes) -> set[int]:
    """Returns the offsets to hide in a block, which may lack its end."""
    hidden: set[int] = set()
    if block[0] == _DISPLAY_ID:
        hidden.update(_private_in_display_id(block))
    elif block[0] in _EXTENSIONS:
        hidden.update(_spans(_ANY_SERIAL_TEXT, block), _spans(_CONTAINER_ID, block))
    else:
        if not is_blank(block[_SERIAL_NUMBER.start : _SERIAL_NUMBER.stop]):
            hidden.update(_SERIAL_NUMBER)
        for pattern in (_ANY_SERIAL_TEXT, _STRAY_TEXT):
            hidden.update(_spans(pattern, block, _FIRST_DESCRIPTOR))
    # A checksum would give away the sum of what is hidden.
    if hidden:
        hidden.add(BLOCK - 1)
        if block[0] == _DISPLAY_ID:
            hidden.add(5 + block[2])
    return hidden


def _private_in_display_id(block: bytes) -> Iterator[int]:
    at = 5
    while at + 3 <= len(block) and at < 5 + block[2]:
        tag, _, length = block[at : at + 3]
        first, last = _DISPLAY_ID_FIELDS.get(tag, (0, 0))
        field = range(at + 3 + first, at + 3 + min(last, length))
        if not is_blank(block[field.start : field.stop]):
            yield from field
        at += 3 + length


def _serials_of(block: bytes) -> Iterator[str]:
    """Yields a block's serial numbers in each form that compositors print."""
    for match in _SERIAL_TEXT.finditer(block):
        yield match[1].partition(b"\n")[0].decode().strip()
    if block.startswith(HEADER) and not is_blank(field := block[12:16]):
        number = int.from_bytes(field, "little")
        yield from (str(number), f"0x{number:08x}", f"{number:08x}")
