"""Writes files that are whole or absent after a power cut: synced first, and named after."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


def sync_directory(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


class Draft:
    """Writes a file under a hidden name, until it is published."""

    def __init__(self, path: Path) -> None:
        self._path, self._hidden = path, path.with_name(f".{path.name}")
        self.file = self._hidden.open("wb")

    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def publish(self) -> None:
        with self.file:
            self.file.flush()
            os.fsync(self.file.fileno())
        self._hidden.rename(self._path)
        sync_directory(self._path.parent)

    def discard(self) -> None:
        """Removes the draft, unless it has been published."""
        with suppress(OSError):
            self.file.close()
        self._hidden.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    draft = Draft(path)
    try:
        yield draft.file
        draft.publish()
    finally:
        draft.discard()


def replace_text(path: Path, text: str) -> None:
    """Replaces a file quickly, with no sync, for what must outlast the daemon but not the boot."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.replace(path)


def copy_into(path: Path, source: BinaryIO) -> None:
    source.seek(0)
    with writing(path) as file:
        shutil.copyfileobj(source, file)


def size_of_files(paths: Iterable[Path]) -> int:
    """Adds up their bytes. One that is gone, such as a draft that was published, has none."""
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def read_own_json(path: Path) -> Any:
    """Reads JSON that root will act on. Raises PermissionError if others could write it."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"{path} is not private")
        return json.load(file)
