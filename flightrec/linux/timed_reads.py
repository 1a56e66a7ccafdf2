"""Reads many small text files whose driver may never answer, with few children."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from .. import children

PATIENCE_SECONDS = 1.0

# Every line, at once, after its file's name. A file that cannot be read gives a line too.
_READER = ("grep", "--with-filename", "--line-buffered", "--text", "", "--")


@dataclass
class Outcome:
    texts: dict[str, str] = field(default_factory=dict)
    stuck: list[str] = field(default_factory=list)
    # Those that came after a stuck one in their batch.
    untried: list[str] = field(default_factory=list)


def read(batches: Sequence[Sequence[str]]) -> Outcome:
    """Reads each batch with one child. Paths have no colon, and a file that is gone is left out."""
    with ExitStack() as started:
        readers = [started.enter_context(_start(batch)) for batch in batches]
        _wait_while_they_answer(readers)

    outcome = Outcome()
    for reader, batch in zip(readers, batches, strict=True):
        texts, failed = _by_file(reader.stdout.decode(errors="backslashreplace"))
        outcome.texts |= texts
        if reader.status is None:
            left = [path for path in batch if path not in texts and path not in failed]
            outcome.stuck += left[:1]
            outcome.untried += left[1:]
    return outcome


def _start(paths: Sequence[str]) -> children.Child:
    # It does not get our directory, since it may hold that for ever.
    environment = {"LC_ALL": "C", "PATH": os.environ.get("PATH", os.defpath)}
    return children.Child([*_READER, *paths], stderr=subprocess.STDOUT, cwd="/", env=environment)


def _wait_while_they_answer(readers: list[children.Child]) -> None:
    answered, deadline = -1, 0.0
    while running := [reader for reader in readers if reader.status is None]:
        if answered < (answered := sum(len(reader.stdout) for reader in readers)):
            deadline = time.monotonic() + PATIENCE_SECONDS
        if (left := deadline - time.monotonic()) <= 0:
            return
        children.wait(running, left)


def _by_file(output: str) -> tuple[dict[str, str], set[str]]:
    texts: dict[str, str] = {}
    failed = set()
    for line in output.split("\n")[:-1]:
        path, _, rest = line.partition(":")
        if path.rpartition("/")[2] == _READER[0]:
            failed.add(rest.partition(":")[0].strip())
        else:
            texts[path] = texts.get(path, "") + f"{rest}\n"
    return texts, failed
