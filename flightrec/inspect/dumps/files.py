"""Tells a file of dumps from a log by its content, and unpacks it."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import IO, Any

from ...errors import FlightrecError
from ...model import codec
from ...model.incident import Kind, Manifest
from ...units import GIB, MIB, format_size
from ..findings import Finding
from . import recognition
from .contents import Contents
from .model import Dump

# A dump must begin within this. bzip2 gives nothing before it has a whole block.
HEAD_BYTES = MIB
LARGEST_FILE = 256 * MIB
LARGEST_ARCHIVE = GIB
_MOST_MEMBERS = 1000
_BLOCK_BYTES = 512

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError)
_TAR_MAGIC = slice(257, 262)
_NO_STATE = b"no error state collected"


class Resumed(io.RawIOBase):
    """Reads a file whose first bytes have been read already, as a pipe cannot go back."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)


@dataclass
class PlacedDump:
    dump: Dump
    line: int
    # In an archive.
    member: str | None = None


@dataclass
class DumpFile:
    name: str
    _stream: IO[bytes]
    _is_archive: bool
    # These two are filled as dumps() goes: the first bytes of a plain file, which may hold
    # a log as well, and what an exported archive's report says of its incident.
    head: bytes = b""
    reported: Finding | None = None

    @classmethod
    def recognise(cls, head: bytes, rest: io.BufferedIOBase, name: str) -> "DumpFile | None":
        """Reads nothing from `rest` unless it is one."""
        unpack = next((u for magic, u in _UNPACKERS.items() if head.startswith(magic)), None)
        plain = _read_what_there_is(unpack(io.BytesIO(head)), HEAD_BYTES)[0] if unpack else head
        if plain.strip().lower() == _NO_STATE:
            raise FlightrecError(
                f"{name} only says that i915 had collected no error state",
                "Copy it again after a hang, and before the machine reboots.",
            )
        is_archive = plain[_TAR_MAGIC] == b"ustar"
        if not is_archive and not recognition.has_dump(plain):
            return None
        stream = io.BufferedReader(Resumed(head, rest))
        return cls(name, unpack(stream) if unpack else stream, is_archive)

    def dumps(self) -> Iterator[PlacedDump]:
        contents = Contents()
        if not self._is_archive:
            yield from self._parsed(self._stream, None, contents)
            return
        try:
            with tarfile.open(fileobj=self._stream, mode="r|") as archive:
                for number, member in enumerate(archive):
                    if (
                        number >= _MOST_MEMBERS
                        or member.offset_data + member.size > LARGEST_ARCHIVE
                    ):
                        raise self._too_large(
                            f"{format_size(LARGEST_ARCHIVE)} or {_MOST_MEMBERS} files"
                        )
                    name = member.name.rpartition("/")[2]
                    file = archive.extractfile(member) if member.isfile() else None
                    if file and name == "report.json":
                        self.reported = _reported(file)
                    elif file and name != "report.txt":
                        yield from self._parsed(file, name, contents)
        except _DAMAGE as error:
            raise FlightrecError(
                f"the archive {self.name} is damaged: {error}", "Export or download it again."
            ) from None

    def _parsed(
        self, file: IO[bytes], member: str | None, contents: Contents
    ) -> Iterator[PlacedDump]:
        text, damage = _read_what_there_is(file, LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise self._too_large(f"{format_size(LARGEST_FILE)} in one file")
        # A read that broke off ends at a block's end, and a paste merely lacks its last newline.
        if not damage and len(text) % _BLOCK_BYTES and not text.endswith(b"\n"):
            text += b"\n"
        text = recognition.cleaned(text)
        self.head = b"" if member else text[:HEAD_BYTES]
        for found in recognition.dumps_in(text, self.name):
            dump = import_module(f".{found.driver}", __package__).parse(found.text, contents)
            if damage:
                dump.gaps.append(f"the packed file is damaged: {damage}")
            yield PlacedDump(dump, found.line, member)

    def _too_large(self, limit: str) -> FlightrecError:
        return FlightrecError(
            f"{self.name} has more than the limit of {limit}",
            "The head of a dump is enough for its verdict: head -c 100M FILE | flightrec inspect -",
        )


def _read_what_there_is(file: Any, limit: int) -> tuple[bytes, str | None]:
    """Reads up to the limit, and also returns why it could not go on."""
    data = io.BytesIO()
    try:
        while chunk := file.read1(min(MIB, limit - data.tell())):
            data.write(chunk)
    except _DAMAGE as error:
        return data.getvalue(), str(error)
    return data.getvalue(), None


def _reported(file: IO[bytes]) -> Finding | None:
    """Reads the incident of an exported report, which anyone may have written."""
    # The first line has all but the boots.
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        incident = dict(json.loads(file.readline(16 * MIB) + b"]}")["incident"])
        # A report shows the verdict under the keys that a manifest stores it under.
        verdict, _ = codec.salvage(Manifest, incident)
        if verdict.kind != Kind.UNKNOWN:
            return Finding(verdict, None, str(incident.get("time")))
    return None
