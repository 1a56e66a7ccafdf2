"""A snapshot: all that the recorder held at one moment, unformatted (docs/formats.md)."""

import gzip
import json
import mmap
import os
import struct
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

from ..model import Entry, Json
from .clocks import Reading
from .shapes import fits, parse_json

MAGIC = b"flightrec snapshot 1\n".ljust(24, b"\0")
_TRAILER = struct.Struct("<Q")


@dataclass(frozen=True)
class SnapshotInfo:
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

    @property
    def reading(self) -> Reading:
        return Reading(self.boot_id, self.time, self.wall_time)


def finish(out: BinaryIO, moment: SnapshotInfo) -> None:
    """Ends a file that holds MAGIC and then the backend's bytes."""
    start = out.tell()
    out.write(json.dumps(asdict(moment)).encode() + _TRAILER.pack(start))
    out.flush()


@dataclass(frozen=True)
class Snapshot:
    info: SnapshotInfo
    data: memoryview

    @classmethod
    def read(cls, file: BinaryIO) -> "Snapshot":
        """Raises ValueError if the file is not a whole snapshot."""
        if not os.fstat(file.fileno()).st_size:
            raise ValueError("the file is empty")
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

    @classmethod
    def blank(cls, boot_id: str, time: int, wall_time: int) -> "Snapshot":
        """Stands in for one that is lost, so that the kernel log beside it can be shown."""
        return cls(SnapshotInfo(boot_id, time, wall_time, {}, [], [], True, []), memoryview(b""))

    def log_records(self) -> list[bytes]:
        start, end = self.info.log
        return bytes(self.data[start:end]).splitlines()

    @classmethod
    def _parse(cls, data: memoryview) -> "Snapshot":
        if data[: len(MAGIC)] != MAGIC:
            raise ValueError("the file is damaged, or not a snapshot that this version can read")
        (start,) = _TRAILER.unpack(data[-_TRAILER.size :])
        try:
            moment = SnapshotInfo(**parse_json(bytes(data[start : -_TRAILER.size]), SnapshotInfo))
            if fits(moment.notes, list[Entry]) and fits(moment.log, tuple[int, int]):
                return cls(moment, data)
        except (ValueError, TypeError):
            pass
        raise ValueError("the file is damaged")
