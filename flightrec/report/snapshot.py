"""A snapshot: all that the recorder held at one moment, unformatted (docs/formats.md)."""

import gzip
import json
import mmap
import struct
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

from ..model import Json

MAGIC = b"flightrec snapshot 1\n".ljust(24, b"\0")
_TRAILER = struct.Struct("<Q")


@dataclass(frozen=True)
class Moment:
    boot_id: str
    time: int
    wall_time: int
    status: Json
    # Marks and the daemon's own remarks, each an Entry's fields.
    notes: list[list[object]]
    log_clock: list[list[int]]
    log_clock_is_exact: bool
    # Each backend's index of the bytes that it wrote.
    rings: list[Json]
    # Where the kernel log's records begin and end, if they have no file of their own.
    log: list[int] = field(default_factory=lambda: [0, 0])
    # The fields of an Evidence, in a snapshot of the present. Incidents keep that in files.
    evidence: Json = field(default_factory=dict)
    # The index of the jobs, frames and buffers, if it has them.
    activity: Json = field(default_factory=dict)


def finish(out: BinaryIO, moment: Moment) -> None:
    """Ends a file that holds MAGIC and then the backend's bytes."""
    start = out.tell()
    out.write(json.dumps(asdict(moment)).encode() + _TRAILER.pack(start))
    out.flush()


@dataclass(frozen=True)
class Snapshot:
    moment: Moment
    data: memoryview

    @classmethod
    def read(cls, file: BinaryIO) -> "Snapshot":
        """Raises ValueError if the file is not a whole snapshot."""
        return cls._parse(memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)))

    @classmethod
    def open(cls, path: Path) -> "Snapshot":
        with path.open("rb") as file:
            if path.suffix != ".gz":
                return cls.read(file)
            try:
                return cls._parse(memoryview(gzip.decompress(file.read())))
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise ValueError("the file is damaged") from None

    def log_records(self) -> list[bytes]:
        start, end = self.moment.log
        return bytes(self.data[start:end]).splitlines()

    @classmethod
    def _parse(cls, data: memoryview) -> "Snapshot":
        if data[: len(MAGIC)] != MAGIC:
            raise ValueError("not a snapshot that this version can read")
        (start,) = _TRAILER.unpack(data[-_TRAILER.size :])
        try:
            return cls(Moment(**json.loads(bytes(data[start : -_TRAILER.size]))), data)
        except (ValueError, TypeError):
            raise ValueError("the file is damaged") from None
