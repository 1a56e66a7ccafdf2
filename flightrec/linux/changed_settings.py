"""Changes kernel settings, and keeps a record of how to put each back.

An entry is written before its change is made, so that the next daemon can undo what a killed
one left. It is not synced: a power cut resets the settings too.
"""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path

from ..durable import read_own_json, replace_text
from ..errors import FlightrecError

log = logging.getLogger(__name__)


class ChangedSettings:
    def __init__(self, path: Path, boot_id: str) -> None:
        self._path, self._boot_id = path, boot_id
        # By path: the texts to write to it, or None for a directory to remove.
        self._undo: dict[str, list[str] | None] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):
            saved = read_own_json(path)
            if saved["boot_id"] == boot_id:
                self._undo = dict(saved["undo"])

    def set(self, setting: Path, value: str) -> None:
        """Changes a setting that can be put back by writing what it read."""
        self.will_change(setting, [setting.read_text().split()[0]])
        write(setting, value)

    def make_directory(self, directory: Path) -> None:
        self.will_change(directory, None)
        # Left by a killed daemon that had another state directory.
        with suppress(FileNotFoundError):
            directory.rmdir()
        directory.mkdir()

    def will_change(self, path: Path, undo: list[str] | None) -> None:
        """Records how to undo a change. Only the first change of a path counts."""
        if str(path) in self._undo:
            return
        self._undo[str(path)] = undo
        try:
            self._save()
        except OSError as error:
            del self._undo[str(path)]
            raise FlightrecError(
                f"{path} was left alone, because the way to restore it could not be saved in "
                f"{self._path.parent}: {error.strerror}",
                "Make room there, or set state_dir.",
            ) from None

    def restore(self, path: Path) -> None:
        if str(path) not in self._undo:
            return
        try:
            # A module that was unloaded took the change along.
            with suppress(FileNotFoundError):
                _undo(path, self._undo[str(path)])
        except OSError as error:
            log.warning("cannot restore %s: %s", path, error.strerror)
            return
        del self._undo[str(path)]
        with suppress(OSError):
            self._save()

    def restore_all(self) -> None:
        for path in reversed(list(self._undo)):
            self.restore(Path(path))

    def _save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        replace_text(self._path, json.dumps({"boot_id": self._boot_id, "undo": self._undo}))


def _undo(path: Path, texts: list[str] | None) -> None:
    if texts is None:
        path.rmdir()
    for text in texts or ():
        write(path, text)


def write(setting: Path, text: str) -> None:
    """Writes a setting in one system call, and never creates the file."""
    fd = os.open(setting, os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(fd, text.encode())
    finally:
        os.close(fd)
