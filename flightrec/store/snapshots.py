"""Reads and ends a snapshot: all that the recorder held at one moment, unformatted."""

import gzip
import mmap
import os
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

from ..model import Json, codec
from ..model.snapshot import SnapshotInfo
from ..model.stored import INDEX_FORMATS, SNAPSHOT_VERSION
from .clocks import Reading

MAGIC = (b"flightrec snapshot %d\n" % SNAPSHOT_VERSION).ljust(24, b"\0")
_ANY_VERSION = re.compile(rb"flightrec snapshot \d+\n")
_INDEX_FORMAT = re.compile(rb'"format": "([a-z-]{1,32}-\d{1,9})"')
_TRAILER = struct.Struct("<Q")
# An incident and its boot share files, by links. Each is unpacked once for as long as it is in use.
_unpacked: "WeakValueDictionary[object, Snapshot]" = WeakValueDictionary()
_NEWER = "was stored by a newer flightrec. Upgrade to read it"


def finish(out: BinaryIO, info: SnapshotInfo) -> None:
    """Ends a file that holds MAGIC and then the backends' bytes."""
    start = out.tell()
    out.write(codec.dumps(info).encode() + _TRAILER.pack(start))
    out.flush()


@dataclass(frozen=True)
class Snapshot:
    """Holds a snapshot's bytes, and the description of them with which its file ends."""

    info: SnapshotInfo
    data: memoryview
    # Why some of it could not be read.
    damage: str | None = None

    @classmethod
    def read(cls, file: BinaryIO) -> "Snapshot":
        """Raises ValueError if nothing can be read of the file."""
        if not os.fstat(file.fileno()).st_size:
            raise ValueError("the file is empty")
        return cls._parse(memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)))

    @classmethod
    def open(cls, path: Path) -> "Snapshot":
        with path.open("rb") as file:
            if path.suffix != ".gz":
                return cls.read(file)
            status = os.fstat(file.fileno())
            identity = status.st_dev, status.st_ino, status.st_ctime_ns, status.st_size
            try:
                snapshot = _unpacked.get(identity) or cls._parse(
                    memoryview(gzip.decompress(file.read()))
                )
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise ValueError("the file is damaged") from None
            return _unpacked.setdefault(identity, snapshot)

    @classmethod
    def blank(cls, boot_id: str, time: int, wall_time: int) -> "Snapshot":
        """Stands in for one that is lost, so that the kernel log beside it can be shown."""
        return cls(SnapshotInfo(boot_id, time, wall_time), memoryview(b""))

    @property
    def reading(self) -> Reading:
        return Reading(self.info.boot_id, self.info.time, self.info.wall_time)

    def log_records(self) -> list[bytes]:
        start, end = self.info.log
        return bytes(self.data[start:end]).splitlines()

    @classmethod
    def _parse(cls, data: memoryview) -> "Snapshot":
        if data[: len(MAGIC)] != MAGIC:
            is_newer = _ANY_VERSION.match(data) and len(data) > len(MAGIC)
            raise ValueError(f"the file {_NEWER}" if is_newer else "the file is damaged")
        (start,) = _TRAILER.unpack(data[-_TRAILER.size :])
        text = bytes(data[start : -_TRAILER.size])
        info, bad = codec.salvage(SnapshotInfo, codec.parse(Json, text or b"?"))
        if {"boot_id", "time", "wall_time"} & set(bad):
            raise ValueError("the file is damaged")
        if not bad:
            return cls(info, data)
        if newer := set(map(bytes.decode, _INDEX_FORMAT.findall(text))) - set(INDEX_FORMATS):
            return cls(info, data, f"its part in the format {min(newer)} {_NEWER}")
        return cls(info, data, f"the file is damaged: it has no valid {', '.join(bad)}")
