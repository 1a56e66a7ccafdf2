"""The line of progress, on a real terminal."""

import os
import pty
import select
import subprocess
from contextlib import suppress

import pytest

from ...conftest import FLIGHTREC, until

LINE = (
    b"[    1.000000] amdgpu 0000:03:00.0: amdgpu: ring gfx timeout, signaled seq=1, emitted seq=2\n"
)


@pytest.mark.parametrize("is_redirected", [False, True])
def test_slow_work_shows_progress_which_is_gone_before_the_answer(tmp_path, is_redirected):
    screen, terminal = pty.openpty()
    shown = bytearray()

    def has_progress():
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return b"Reading: " in shown

    with (tmp_path / "out").open("wb") as file:
        options = {"stdout": file if is_redirected else terminal, "stderr": terminal}
        options |= {"stdin": subprocess.PIPE, "env": os.environ | {"TERM": "xterm"}}
        with subprocess.Popen([*FLIGHTREC, "inspect", "-"], **options) as command:
            os.close(terminal)
            until(has_progress)
            command.stdin.write(LINE)
    with suppress(OSError):
        while data := os.read(screen, 4096):
            shown += data
    os.close(screen)

    left = shown.rpartition(b"\r\x1b[K")[2] + (tmp_path / "out").read_bytes()
    assert left.startswith(b"GPU hang")
    assert b"Reading" not in left
