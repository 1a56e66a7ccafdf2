"""Reads small text files whose driver may never answer.

The readers are processes. A thread that is stuck in a driver would keep its whole process from
ending, and so hang whoever waits for that.
"""

import os
import selectors
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field

PATIENCE_SECONDS = 1.0

# Every line, at once, after its file's name. A file that cannot be read gives a line too.
_READER = ("grep", "--with-filename", "--line-buffered", "--text", "", "--")
_unreaped: list[subprocess.Popen[bytes]] = []


@dataclass
class Outcome:
    texts: dict[str, str] = field(default_factory=dict)
    stuck: list[str] = field(default_factory=list)
    # Those that came after a stuck one in their batch.
    untried: list[str] = field(default_factory=list)


def read(batches: Sequence[Sequence[str]]) -> Outcome:
    """Each batch has one reader. Paths have no colon, and a file that has gone is left out."""
    outputs = [bytearray() for _ in batches]
    readers = []
    try:
        with selectors.PollSelector() as selector:
            for index, batch in enumerate(batches):
                readers.append(reader := _start(batch))
                assert reader.stdout
                selector.register(reader.stdout, selectors.EVENT_READ, index)
            while selector.get_map() and (ready := selector.select(PATIENCE_SECONDS)):
                for key, _ in ready:
                    if chunk := os.read(key.fd, 1 << 16):
                        outputs[key.data] += chunk
                    else:
                        selector.unregister(key.fileobj)
            unfinished = {key.data for key in selector.get_map().values()}
    finally:
        _abandon(readers)

    outcome = Outcome()
    for index, batch in enumerate(batches):
        texts, failed = _by_file(outputs[index].decode(errors="backslashreplace"))
        outcome.texts |= texts
        if index in unfinished:
            left = [path for path in batch if path not in texts and path not in failed]
            outcome.stuck += left[:1]
            outcome.untried += left[1:]
    return outcome


def _start(paths: Sequence[str]) -> subprocess.Popen[bytes]:
    # It gets none of our descriptors and not our directory, since it may hold them for ever.
    return subprocess.Popen(
        [*_READER, *paths],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd="/",
        env={"LC_ALL": "C", "PATH": os.environ.get("PATH", os.defpath)},
    )


def _abandon(readers: list[subprocess.Popen[bytes]]) -> None:
    for reader in readers:
        reader.kill()
        assert reader.stdout
        reader.stdout.close()
    _unreaped[:] = [reader for reader in (*_unreaped, *readers) if reader.poll() is None]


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
