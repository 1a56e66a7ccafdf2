"""Writes a dump's buffers out as files."""

import os
import re
from pathlib import Path

from ...errors import FlightrecError
from .contents import LARGEST_INFLATED
from .model import Dump


def extract(dump: Dump, number: int, directory: Path) -> int:
    """Writes a file for each buffer, and counts them. `number` counts a file's dumps from 1."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for index, buffer in enumerate(dump.buffers):
            words = f"{number}-{index:03}-{buffer.engine or dump.driver:.40}-{buffer.name:.40}"
            name = f"{re.sub('[^A-Za-z0-9-]+', '_', words)}-{buffer.address:012x}.bin"
            # They can hold screen contents.
            fd = os.open(directory / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(fd, "wb") as file:
                file.write(buffer.data)
                # The size of a damaged one, or of msm's, is only what the dump claims.
                if not buffer.damage and buffer.size <= LARGEST_INFLATED:
                    file.truncate(buffer.size)
    except OSError as error:
        raise FlightrecError(
            f"cannot write {error.filename or directory}: {error.strerror}",
            "Give --extract a new directory, on a disk with room.",
        ) from None
    return len(dump.buffers)
