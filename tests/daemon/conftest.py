"""Fails any test of the daemon in which its loop reads a file that can wait for a process."""

import os
import re
import sys
import traceback
from contextlib import suppress

import pytest
import trio

from flightrec.linux import processes

# flightrec/linux/processes.py says why all but these can block.
_FREE_OF_LOCKS = ("status", "comm")
_reads = []


def _is_by_flightrec():
    """Tells the product's reads from those of a test's own scenario, which runs on the loop too."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return any(module.startswith("flightrec.") for module in modules)


def _note(path):
    match = re.fullmatch(rf"{re.escape(str(processes.PROC))}/\d+/(?:task/\d+/)?(.+)", str(path))
    if match and match[1] not in _FREE_OF_LOCKS and _is_by_flightrec():
        # This raises in every thread but the loop's.
        with suppress(RuntimeError):
            _reads.append((str(path), trio.lowlevel.current_task().name))


sys.addaudithook(lambda event, arguments: event == "open" and _note(arguments[0]))


@pytest.fixture(autouse=True)
def locking_reads(monkeypatch):
    readlink = os.readlink

    def noting_readlink(path, **options):
        _note(path)
        return readlink(path, **options)

    monkeypatch.setattr(os, "readlink", noting_readlink)
    _reads.clear()
    yield _reads
    assert _reads == []
