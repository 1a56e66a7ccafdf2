"""Reads of files that block, fail or never end, with real children."""

import os
from pathlib import Path

import trio

from flightrec.collect.reads import Read
from flightrec.daemon.capture.collectors import Collectors


def read(*reads):
    return trio.run(Collectors(lambda gpu: False).read, reads, 2)


def test_a_read_that_blocks_fails_or_never_ends_costs_only_itself(tmp_path):
    os.mkfifo(tmp_path / "state")
    (tmp_path / "vbt").write_bytes(b"$VBT\xff")

    evidence = read(
        Read("state", tmp_path / "state"),
        Read("gone", tmp_path / "gone"),
        Read("endless", Path("/dev/zero")),
        Read("card0 VBT", tmp_path / "vbt", "binary"),
    )

    assert evidence.missing == [
        "state: no answer within 2 s",
        "gone: No such file or directory",
        "endless: all after the first 256 KiB",
    ]
    assert evidence.files == {"card0-VBT.bin": "JFZCVP8="}
