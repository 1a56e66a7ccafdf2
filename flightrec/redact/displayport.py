"""Finds the bytes of a DisplayPort AUX transfer that identify a device.

GUIDs and HDCP keys have registers of their own. Behind a dock, they and the EDID travel in
sideband messages, which are cut into chunks, which in turn take several transfers each.
"""

from collections.abc import Iterator

from .edid import BLOCK, EdidStream, Fallback

GUID = range(0x30, 0x40)
SIDEBAND = range(0x1000, 0x1800)
EDID_I2C_ADDRESS = 0x50

# The GUID, HDCP 1's keys of the sink, source and downstream devices, and HDCP 2's receiver IDs.
_PRIVATE_REGISTERS = (
    GUID,
    range(0x68000, 0x68005),
    range(0x68007, 0x6800C),
    range(0x6802C, 0x6803B),
    range(0x6900B, 0x69215),
    range(0x69345, 0x693E0),
)
_BUFFER_SIZE = 0x200
_DOWN_REQUEST, _UP_REPLY, _DOWN_REPLY, _UP_REQUEST = SIDEBAND[::_BUFFER_SIZE]

_NAK = 0x80
_LINK_ADDRESS, _DPCD_READ, _DPCD_WRITE, _I2C_READ = 0x01, 0x20, 0x21, 0x22
_NOTIFICATIONS = (0x02, 0x13, 0x30)
_HARMLESS = (0x00, 0x10, 0x11, 0x12, 0x14, 0x23, 0x24, 0x25, 0x38)


def private_registers(address: int, length: int) -> set[int]:
    return {
        at - address
        for span in _PRIVATE_REGISTERS
        if span.start < address + length and address < span.stop
        for at in range(max(span.start, address), min(span.stop, address + length))
    }


class _Chunk:
    """A sideband chunk holds a header, a part of a message, and a CRC."""

    def __init__(self, header: bytes, message: bytearray | None) -> None:
        self.body = len(header)
        self.crc = self.body + (header[-2] & 0x3F) - 1
        # The message so far, or None if its start was lost.
        self.message = message
        self.seen = 0
        self.has_private = False


class Sideband:
    """Follows one port's four MST message buffers, and hides any byte that it cannot place."""

    def __init__(self, serials: set[str]) -> None:
        self._chunks: dict[int, _Chunk] = {}
        self._messages: dict[tuple[int, bytes, int], bytearray] = {}
        self._edid = EdidStream(Fallback.EVERYTHING, serials)
        # The address and length of the remote DPCD read that awaits its reply.
        self._asked: tuple[int, int] | None = None

    def private(self, address: int, data: bytes) -> set[int]:
        offset = address % _BUFFER_SIZE
        buffer = address - offset
        if offset == 0:
            self._begin_chunk(buffer, data)
        chunk = self._chunks.get(buffer)
        if not chunk or chunk.seen != offset:
            self._forget(buffer)
            return set(range(len(data))) if any(data) else set()
        chunk.seen += len(data)
        first, crc = max(chunk.body - offset, 0), chunk.crc - offset
        part = data[first : max(crc, 0)]
        if chunk.message is None:
            hidden = set(range(first, first + len(part)))
        else:
            known = len(chunk.message)
            chunk.message += part
            private = self._private_in(buffer, bytes(chunk.message), known) if part else ()
            hidden = {first + at - known for at in private if known <= at < len(chunk.message)}
        chunk.has_private |= bool(hidden)
        if chunk.has_private and 0 <= crc < len(data):
            hidden.add(crc)
        # A read goes past the end of a short chunk, into what an earlier one left there.
        return hidden.union(at for at in range(max(crc + 1, 0), len(data)) if data[at])

    def _forget(self, buffer: int) -> None:
        self._chunks.pop(buffer, None)
        self._messages = {key: body for key, body in self._messages.items() if key[0] != buffer}
        self._edid.lose_offset()
        self._asked = None

    def _begin_chunk(self, buffer: int, data: bytes) -> None:
        previous = self._chunks.get(buffer)
        length = 3 + (data[0] >> 4) // 2
        header = data[:length]
        is_valid = len(header) == length and data[0] and header[-2] & 0x3F and not _crc4(header)
        if not is_valid or (previous and previous.seen <= previous.crc):
            self._forget(buffer)
        if not is_valid:
            return
        starts, ends, sequence = header[-1] & 0x80, header[-1] & 0x40, header[-1] & 0x10
        key = buffer, header[:-2], sequence
        if starts:
            self._messages[key] = bytearray()
        self._chunks[buffer] = _Chunk(header, self._messages.get(key))
        if ends or len(self._messages.get(key, b"")) > _BUFFER_SIZE:
            self._messages.pop(key, None)

    def _private_in(self, buffer: int, message: bytes, known: int) -> Iterator[int]:
        """Yields the offsets to hide in a message, whose bytes from `known` on are new."""
        kind = message[0]
        is_reply = buffer in (_DOWN_REPLY, _UP_REPLY)
        if is_reply and kind & _NAK:
            yield from _guid(message, 1)
        elif kind == _LINK_ADDRESS:
            yield from _link_address_guids(message)
        elif kind in _NOTIFICATIONS:
            yield from _guid(message, 2)
        elif kind == _I2C_READ and is_reply:
            yield from self._remote_edid(message, known)
        elif kind == _DPCD_READ and is_reply:
            yield from self._remote_registers(message)
        elif kind in (_DPCD_READ, _DPCD_WRITE) and len(message) >= 5:
            address = int.from_bytes(message[1:4]) & 0xFFFFF
            self._asked = address, message[4]
            yield from (5 + at for at in private_registers(address, len(message) - 5))
        elif kind not in (*_HARMLESS, _DPCD_READ, _DPCD_WRITE, _I2C_READ):
            yield from range(1, len(message))

    def _remote_registers(self, message: bytes) -> Iterator[int]:
        count = len(message) - 3
        if count > 0 and self._asked and self._asked[1] == message[2]:
            yield from (3 + at for at in private_registers(self._asked[0], count))
            if count >= message[2]:
                self._asked = None
        else:
            yield from range(3, len(message))

    def _remote_edid(self, message: bytes, known: int) -> Iterator[int]:
        if known <= 2 < len(message) and message[2] == BLOCK:
            self._edid.begin_block()
        start = max(known, 3)
        yield from (start + at for at in self._edid.private(message[start:]))


def _guid(message: bytes, at: int) -> range:
    """Returns the offsets of the GUID at `at`, unless it is zero: the device then has none."""
    return range(at, at + 16) if any(message[at : at + 16]) else range(0)


def _link_address_guids(message: bytes) -> Iterator[int]:
    yield from _guid(message, 1)
    at = 18
    while at < len(message):
        is_input = message[at] & 0x80
        if not is_input:
            yield from _guid(message, at + 3)
        at += 2 if is_input else 20


def _crc4(header: bytes) -> int:
    """Returns the remainder over x^4 + x + 1, which is zero for a header with the right CRC."""
    remainder = int.from_bytes(header)
    while remainder > 0xF:
        remainder ^= 0x13 << (remainder.bit_length() - 5)
    return remainder
