"""Shows on a terminal that long work is going on, and how far it has got."""

import os
import stat
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO, Self, cast

from ...units import format_size

QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.25
_ERASE = "\r\x1b[K"


class Progress:
    """Keeps one line on standard error up to date, if that is a terminal. Output goes through it.

    The line goes for good once there is output that may reach the same screen.
    """

    def __init__(self, doing: str, out: BinaryIO, source: BinaryIO | None = None) -> None:
        self._doing, self._out, self._source = doing, out, source
        self._written = 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)
        self._may_meet_output = True
        with suppress(OSError):
            self._may_meet_output = not stat.S_ISREG(os.fstat(out.fileno()).st_mode)

    def __enter__(self) -> Self:
        if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()

    @property
    def as_file(self) -> BinaryIO:
        """Gives itself, for whatever only writes to a file."""
        return cast(BinaryIO, self)

    def write(self, data: bytes) -> int:
        if self._may_meet_output:
            self._may_meet_output = False
            self.end()
        self._written += len(data)
        return self._out.write(data)

    def writelines(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            self.write(chunk)

    def _draw(self) -> None:
        began = time.monotonic()
        if self._ended.wait(QUIET_SECONDS):
            return
        with suppress(OSError):
            while not self._ended.is_set():
                line = f"{self._doing}: {time.monotonic() - began:.0f} s{self._amount()}"
                print(_ERASE + line, end="", file=sys.stderr, flush=True)
                self._ended.wait(_REDRAW_SECONDS)
            print(_ERASE, end="", file=sys.stderr, flush=True)

    def _amount(self) -> str:
        # A pipe has neither a size nor a position.
        with suppress(OSError, ValueError, ZeroDivisionError):
            if self._source:
                fd = self._source.fileno()
                return f", {os.lseek(fd, 0, os.SEEK_CUR) / os.fstat(fd).st_size:.0%} read"
        return f", {format_size(self._written)} written" if self._written else ""
