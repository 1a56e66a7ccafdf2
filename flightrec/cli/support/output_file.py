"""Writes a command's output to a private file, whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Opens a draft that replaces the file in the end. A failure leaves the file as it was."""
    path = os.path.realpath(path)
    fd, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".flightrec-")
    try:
        with open(fd, "wb") as file:
            yield file
            # The person behind sudo has to attach it.
            if os.geteuid() == 0 and "SUDO_UID" in os.environ:
                _give_to_invoker(fd)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def _give_to_invoker(fd: int) -> None:
    # Some file systems have no owners.
    with suppress(OSError):
        os.fchown(fd, int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", "-1")))
