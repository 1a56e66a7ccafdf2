"""An incident's files: what its manifest records of each, and whether each is still that."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from ..linux import kernel_log
from ..model import Json
from ..units import MIB
from .shapes import fits, read_json

MANIFEST = "manifest.json"

# By the names that flightrec gives them, and within a snapshot's number in this order.
_ROLES = {
    r"snapshot-(\d+)": "snapshot",
    r"kernel-log-(\d+)": "kernel-log",
    r"(?:devcoredump|i915-error-state)-(\d+)": "crash-dump",
    r"system\.json": "system",
    r"(?:findings-\d+|tasks|process|devices|clients|user-space|last-words)\.json": "evidence",
    r"checkpoint-(\d+)\.gz": "checkpoint",
}
_REQUIRED: dict[str, Json] = {
    "kernel-log": {"snapshot": str},
    "crash-dump": {"type": str, "identity": str, "bytes": int, "whole": bool | None},
}
_FINGERPRINT = ("bytes", "crc32", "inode")


def fingerprint(path: Path) -> Json:
    """Returns the keys by which a reader tells that a piece is as it was written.

    It reads the whole file, so the daemon calls it in a thread.
    """
    size = checksum = 0
    with path.open("rb") as file:
        while block := file.read(MIB):
            size, checksum = size + len(block), zlib.crc32(block, checksum)
        return {"bytes": size, "crc32": checksum, "inode": os.fstat(file.fileno()).st_ino}


def is_valid(piece: Json) -> bool:
    """Says whether an item of a manifest's `pieces` has the keys that its role calls for."""
    if not fits(piece.get("role"), str):
        return False
    shapes = {key: int for key in _FINGERPRINT if key in piece}
    required = shapes | {"name": str} | _REQUIRED.get(piece["role"], {})
    return all(key in piece and fits(piece[key], shape) for key, shape in required.items())


def found_in(directory: Path) -> list[Json]:
    """Lists the pieces by their files' names, for an incident whose manifest no longer does."""
    found = []
    for rank, (pattern, role) in enumerate(_ROLES.items()):
        for path in filter(Path.is_file, directory.iterdir()):
            if not (match := re.fullmatch(pattern, path.name)):
                continue
            piece: Json = {"name": path.name, "role": role}
            if role == "kernel-log":
                piece["snapshot"] = f"snapshot-{match[1]}"
            elif role == "crash-dump":
                piece |= {"type": path.name.rpartition("-")[0], "identity": "", "whole": None}
                piece["bytes"] = path.stat().st_size
            found.append((int(match[1]) if match.lastindex else 0, rank, path.name, piece))
    return [piece for *_, piece in sorted(found)]


def check(path: Path, piece: Json) -> bool:
    """Returns whether a checksum vouches for the file. Raises OSError if it cannot be read,
    and ValueError with what is wrong if it is damaged."""
    actual = fingerprint(path)
    size, recorded = actual["bytes"], piece.get("bytes")
    if (size, actual["crc32"]) == (recorded, piece.get("crc32")):
        return True
    if recorded is not None and not _was_rewritten(path, piece, actual):
        if size != recorded:
            state = f"has {size:,} bytes" if size else "is empty"
            raise ValueError(f"the file {state}, but {recorded:,} bytes were saved")
        if "crc32" in piece:
            raise ValueError("the file is damaged: its checksum is wrong")
    if piece["role"] == "kernel-log":
        # Only the first has the log from boot. The others have what came since, if anything.
        check_log(path, may_be_empty=piece["snapshot"] != "snapshot-0")
    elif piece["role"] == "crash-dump" and size and _is_all_zeros(path):
        raise ValueError("the file is damaged: it holds only zeros")
    return False


def check_log(path: Path, *, may_be_empty: bool = False) -> None:
    """Raises OSError, or ValueError unless the file holds whole records of /dev/kmsg."""
    with path.open("rb") as file:
        if not all(map(kernel_log.is_whole_line, file)):
            raise ValueError("the file is damaged, so kernel log lines are lost")
        if not file.tell() and not may_be_empty:
            raise ValueError("the file is empty, so kernel log lines are lost")


def _was_rewritten(path: Path, piece: Json, actual: Json) -> bool:
    """A piece is replaced by a new file before the manifest is. JSON then shows by its form
    whether it is whole, and anything else is only ever replaced by a longer copy."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if piece not in read_json(path.with_name(MANIFEST), Json)["pieces"]:
            return True
    if piece.get("inode") == actual["inode"] or piece.get("whole"):
        return False
    return piece["role"] in ("evidence", "system") or bool(actual["bytes"] > piece["bytes"])


def _is_all_zeros(path: Path) -> bool:
    with path.open("rb") as file:
        return not any(block.strip(b"\0") for block in iter(lambda: file.read(MIB), b""))
