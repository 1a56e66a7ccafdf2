"""Records a checksum of each of an incident's files, and tells whether each is still whole."""

import os
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..linux import kernel_log
from ..model import codec
from ..model.incident import Manifest, Piece, Role
from ..units import MIB

MANIFEST, SYSTEM = "manifest.json", "system.json"

# By the names that flightrec gives them, and within a snapshot's number in this order.
_ROLES = {
    r"snapshot-(\d+)": Role.SNAPSHOT,
    r"kernel-log-(\d+)": Role.KERNEL_LOG,
    r"(?:devcoredump|i915-error-state)-(\d+)": Role.CRASH_DUMP,
    r"system\.json": Role.SYSTEM,
    r"(?!system|manifest)\w[\w-]*\.json": Role.EVIDENCE,
    r"checkpoint-(\d+)\.gz": Role.CHECKPOINT,
    r"ring-at-start-up\.gz|ring-before-restart": Role.EARLIER_RING,
}


def with_checksum(piece: Piece, directory: Path) -> Piece:
    """Adds what tells that the file is as it was written. It reads all of it, and so can block."""
    size = checksum = 0
    with (directory / Path(piece.name).name).open("rb") as file:
        while block := file.read(MIB):
            size, checksum = size + len(block), zlib.crc32(block, checksum)
        return replace(piece, size=size, crc32=checksum, inode=os.fstat(file.fileno()).st_ino)


def found_in(directory: Path) -> list[Piece]:
    """Lists the pieces by their files' names, for an incident whose manifest no longer does."""
    found = {}
    for rank, (pattern, role) in enumerate(_ROLES.items()):
        for path in filter(Path.is_file, directory.iterdir()):
            if not (match := re.fullmatch(pattern, path.name)):
                continue
            piece = Piece(path.name, role)
            if role == Role.KERNEL_LOG:
                piece = replace(piece, snapshot=f"snapshot-{match[1]}")
            elif role == Role.CRASH_DUMP:
                piece = replace(piece, dump_type=path.name.rpartition("-")[0])
            found[int(match[1]) if match.lastindex else 0, rank, path.name] = piece
    return [found[key] for key in sorted(found)]


def check(path: Path, piece: Piece) -> bool:
    """Says whether a checksum vouches for the file.

    Raises OSError if it cannot be read, and ValueError with what is wrong if it is damaged.
    """
    actual = with_checksum(piece, path.parent)
    if (actual.size, actual.crc32) == (piece.size, piece.crc32):
        return True
    if piece.size is not None and not _was_rewritten(path, piece, actual):
        if actual.size != piece.size:
            state = f"has {actual.size:,} bytes" if actual.size else "is empty"
            raise ValueError(f"the file {state}, but {piece.size:,} bytes were saved")
        if piece.crc32 is not None:
            raise ValueError("the file is damaged: its checksum is wrong")
    if piece.role == Role.KERNEL_LOG:
        # Only the first has the log from boot. The others have what came since, if anything.
        check_log(path, may_be_empty=piece.snapshot != "snapshot-0")
    elif piece.role == Role.CRASH_DUMP and actual.size and _is_all_zeros(path):
        raise ValueError("the file is damaged: it holds only zeros")
    return False


def check_log(path: Path, *, may_be_empty: bool = False) -> None:
    """Raises OSError, or ValueError unless the file holds whole records of /dev/kmsg."""
    with path.open("rb") as file:
        if not all(map(kernel_log.is_whole_line, file)):
            raise ValueError("the file is damaged, so kernel log lines are lost")
        if not file.tell() and not may_be_empty:
            raise ValueError("the file is empty, so kernel log lines are lost")


def _was_rewritten(path: Path, piece: Piece, actual: Piece) -> bool:
    """Says whether the daemon replaced the file, which it does before it replaces the manifest.

    JSON then shows by its form whether it is whole. Anything else is replaced only by more of it.
    """
    with suppress(OSError, ValueError):
        if piece not in codec.read(Manifest, path.with_name(MANIFEST)).pieces:
            return True
    if piece.inode == actual.inode or piece.is_whole:
        return False
    return piece.role in (Role.EVIDENCE, Role.SYSTEM) or (actual.size or 0) > (piece.size or 0)


def _is_all_zeros(path: Path) -> bool:
    with path.open("rb") as file:
        return not any(block.strip(b"\0") for block in iter(lambda: file.read(MIB), b""))
