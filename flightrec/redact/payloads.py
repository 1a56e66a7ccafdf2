"""Hides single bytes in lines of hex. What a byte means depends on the lines before it."""

import re
from functools import lru_cache
from typing import Any

from . import displayport, edid
from .displayport import EDID_I2C_ADDRESS, GUID, SIDEBAND, Sideband
from .edid import EdidStream, Fallback
from .placeholders import Placeholders

HIDDEN_BYTE = "xx"

_DIGITS = "0123456789abcdefABCDEF"
_BYTE_ENDINGS = frozenset(f" {high}{low}" for high in _DIGITS for low in _DIGITS)
_AUX = re.compile(r"0x([0-9a-f]{5}) AUX (->|<-) \(ret= *\d+\) ((?:[0-9a-fA-F]{2} ?)+)$")
# Link training and status, which are polled in quantity, a few bytes at a time.
_STATUS_PAGES = ("001", "002", "020")
# Matched against the line backwards, which takes one pass whatever the line holds.
_BYTES_BACKWARDS = re.compile(r"[0-9a-fA-F]{2}(?: {1,2}[0-9a-fA-F]{2}(?![^\s:]))+")
_REMOTE_WRITE = re.compile(r"addr=([0-9a-f]{5}) len=\d+: $")
_EDID_DUMP = re.compile(r"\[[0-9a-f]{2}\] (?:GOOD|BAD|ZERO) +$")
# What differs between the lines of one source: the time, the function, an offset or a count.
_VARYING = re.compile(
    r"\[ *\d+\.\d+\]|\[drm:\w+|\(ret= *\d+\)|(?<!\S)\[?(?:0x[0-9a-f]+|[0-9a-f]+)\]?:?(?!\S)|\s+"
)
# nouveau traces a request, and then its data as words.
_NOUVEAU = re.compile(r" aux (\w{4}): (?:(\d+): ([0-9a-f]{8}) \d+|(?:rd|wr) ([0-9a-f]{8}))$")
# Xorg logs an EDID in rows with no spaces.
_XORG_ROW = re.compile(r"(\(II\) \w+\(G?\d+\):\s+)([0-9a-f]{32})$")
_NATIVE_REQUEST = 8
_MOST_SOURCES = 256
_LONGEST_NAME = 160


def may_have_payload(text: str) -> bool:
    return (
        text[-3:] in _BYTE_ENDINGS
        or "\n" in text
        or " aux " in text
        or "(II) " in text
        or text[-1:].isspace()
    )


class Payloads:
    """Redacts the hex lines of one log, which must come in their order."""

    def __init__(self, placeholders: Placeholders) -> None:
        self._placeholders = placeholders
        # The serial numbers of the complete EDIDs seen so far.
        self.serials: set[str] = set()
        self._streams: dict[tuple[str, int | None], EdidStream] = {}
        # By port: the address after its latest long transfer, and the stream that took it.
        self._runs: dict[str, tuple[int, EdidStream]] = {}
        self._sidebands: dict[str, Sideband] = {}
        self._harmless_requests: dict[str, bool] = {}

    def note_gap(self) -> None:
        self._sidebands.clear()
        self._harmless_requests.clear()
        for stream in self._streams.values():
            stream.lose_offset()

    def __call__(self, text: str) -> str:
        if "\n" in text:
            return "\n".join(map(self, text.split("\n")))
        line = text.rstrip()
        if aux := _AUX.match(line, line.rfind(" AUX ") - len("0x00000")):
            if aux[1][:3] in _STATUS_PAGES and len(aux[3]) < len(edid.HEADER) * 3 - 1:
                return text
            start, data = aux.start(3), bytes.fromhex(aux[3])
            address = int(aux[1], 16)
            port = _source(line[: aux.start()])
            is_guid = address == GUID.start and len(data) == len(GUID)
            if is_guid and not self._continues_edid(port, address):
                return self._without_guid(text, start, data)
            hidden = self._private_in_aux(port, address, aux[2] == "->", data)
        elif " aux " in line and (trace := _NOUVEAU.search(line)):
            return self._without_word(text, trace)
        elif "(II) " in line and (row := _XORG_ROW.search(line[-_LONGEST_NAME:])):
            # With spaces, no row passes for a UUID.
            start, data = len(line) - len(row[2]), bytes.fromhex(row[2])
            text = line[:start] + data.hex(" ")
            hidden = self._stream((row[1], None), Fallback.EVERYTHING).private(data)
        elif line[-3:] in _BYTE_ENDINGS and (run := _BYTES_BACKWARDS.match(line[::-1])):
            start = len(line) - run.end()
            data = bytes.fromhex(line[start:])
            lead = line[max(start - _LONGEST_NAME, 0) : start]
            if lead.endswith("addr=00030 len=16: ") and len(data) == len(GUID):
                return self._without_guid(text, start, data)
            hidden = self._private_in_dump(lead, data)
        else:
            return text
        if not hidden:
            return text
        self._placeholders.payloads.add(line[start:])
        indexes = iter(range(len(data)))
        return text[:start] + re.sub(
            r"\w\w", lambda byte: HIDDEN_BYTE if next(indexes) in hidden else byte[0], text[start:]
        )

    def _without_guid(self, text: str, start: int, guid: bytes) -> str:
        return text[:start] + self._placeholders("uuid", guid.hex()) if any(guid) else text

    def _without_word(self, text: str, trace: re.Match[str]) -> str:
        port, kind, address, word = trace.groups()
        if word is None:
            at = int(address, 16)
            if int(kind[-2:]) & _NATIVE_REQUEST:
                is_private = at in SIDEBAND or bool(displayport.private_registers(at, 1))
            else:
                is_private = at == EDID_I2C_ADDRESS
            self._harmless_requests[port] = not is_private
        elif not self._harmless_requests.get(port):
            self._placeholders.payloads.add(word)
            return text[: trace.start(4)] + HIDDEN_BYTE * 4
        return text

    def _private_in_aux(self, port: str, address: int, is_read: bool, data: bytes) -> set[int]:
        if address in SIDEBAND:
            if port not in self._sidebands:
                _evict_oldest(self._sidebands)
                self._sidebands[port] = Sideband(self.serials)
            return self._sidebands[port].private(address, data)
        # An EDID's pieces come from one address, or from one after another.
        after, stream = self._runs.get(port, (None, None))
        if self._continues_edid(port, address):
            hidden: set[int] = set()
        elif address == EDID_I2C_ADDRESS:
            if not data.startswith(edid.HEADER):
                self._runs.pop(port, None)
                return self._private_in_i2c(port, is_read, data)
            stream, hidden = self._stream((port, address), Fallback.EVERYTHING), set()
        else:
            if address != after or stream is self._streams.get((port, EDID_I2C_ADDRESS)):
                stream = self._streams.get((port, address))
            hidden = displayport.private_registers(address, len(data)) if any(data) else set()
        # Few registers can begin a header or a descriptor.
        if not stream and 0xFF not in data and (data[-1] or len(data) < len(edid.HEADER)):
            return hidden
        stream = stream or self._stream((port, address), Fallback.DESCRIPTOR)
        if len(data) >= len(edid.HEADER):
            _evict_oldest(self._runs)
            self._runs[port] = address + len(data), stream
        return hidden | stream.private(data)

    def _continues_edid(self, port: str, address: int) -> bool:
        """Tells whether a transfer at this address continues an EDID that is being read."""
        run = self._runs.get(port)
        return run is not None and run[0] == address and run[1].knows_offset

    def _private_in_i2c(self, port: str, is_read: bool, data: bytes) -> set[int]:
        stream = self._stream((port, EDID_I2C_ADDRESS), Fallback.EVERYTHING)
        if is_read or len(data) > 1:
            return stream.private(data)
        # The write gives the offset of the next read.
        if data[0] % edid.BLOCK == 0:
            stream.begin_block()
        return set()

    def _private_in_dump(self, lead: str, data: bytes) -> set[int]:
        if lead.endswith("raw product id: "):
            return set() if edid.is_blank(data[4:8]) else set(range(4, min(len(data), 8)))
        if lead.rstrip().endswith(("failed hdr", "wrong crc")):
            return set(range(len(data)))
        if write := _REMOTE_WRITE.search(lead):
            return displayport.private_registers(int(write[1], 16), len(data))
        source = "" if _EDID_DUMP.search(lead) else _source(lead)
        fallback = Fallback.TEXT if not source or "edid" in source.lower() else Fallback.DESCRIPTOR
        return self._stream((source, None), fallback).private(data)

    def _stream(self, key: tuple[str, int | None], fallback: Fallback) -> EdidStream:
        if key not in self._streams:
            _evict_oldest(self._streams)
            self._streams[key] = EdidStream(fallback, self.serials)
        return self._streams[key]


@lru_cache(_MOST_SOURCES)
def _source(lead: str) -> str:
    return _VARYING.sub("", lead[-_LONGEST_NAME:])


def _evict_oldest(table: dict[Any, Any]) -> None:
    while len(table) >= _MOST_SOURCES:
        del table[next(iter(table))]
