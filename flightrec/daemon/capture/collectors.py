"""Collects evidence in children with deadlines. A child that is stuck is never joined by more."""

import base64
import copy
import json
import os
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import trio

from ...collect import debugfs, monitors
from ...collect.reads import Read
from ...linux import gpus
from ...model.evidence import Evidence
from ...units import KIB, format_size
from ..children import PACKAGE_PARENT, child, module_command, read_all

READ_SECONDS = 2
_LARGEST_TEXT, _LARGEST_FILE = 256 * KIB, 1024 * KIB
_JOURNAL_SECONDS = 8
_SURROUNDINGS_SECONDS = _FDINFO_SECONDS = 15
# Deadlines allow for this many running tasks on each CPU, and grow at most this much with more.
_USUAL_LOAD, _MOST_SLOWDOWN = 3, 8


class _Output(NamedTuple):
    data: bytes
    failure: str | None


def slowdown() -> int:
    """Estimates how many times longer than usual a child will take, from the tasks now running."""
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return min(max(running // (_USUAL_LOAD * len(os.sched_getaffinity(0))), 1), _MOST_SLOWDOWN)


class Collectors:
    def __init__(self) -> None:
        self.patience = 1
        # Whether a deadline has passed that a later try may meet.
        self.is_overdue = False
        # Children that SIGKILL has not yet ended, by what they were to collect.
        self._stuck: dict[str, trio.Process] = {}
        self._reading = trio.Lock()

    def with_patience(self, patience: int) -> "Collectors":
        """Gives collectors for one try, whose deadlines are that many times as long."""
        one_try = copy.copy(self)
        one_try.patience, one_try.is_overdue = patience, False
        return one_try

    async def run(self, what: str, collector: str, seconds: float, **arguments: object) -> Evidence:
        """`collector` is a module of flightrec.collect and its function, joined by a dot."""
        command = module_command("collect", *collector.split("."), json.dumps(arguments))
        output, failure = await self._output(what, command, seconds)
        if failure:
            self.is_overdue |= what in self._stuck
            return Evidence(missing=[f"{what}: {failure}"])
        answer = json.loads(output)
        self.is_overdue |= answer["is_overdue"]
        return Evidence.from_json(answer["evidence"])

    async def surroundings(self, boot_id: str, client: int | None = None) -> Evidence:
        what = "the compositor's details and journal lines"
        seconds = _JOURNAL_SECONDS * self.patience
        arguments = {"boot_id": boot_id, "client": client, "journal_seconds": seconds}
        return await self.run(what, "compositor.describe", _SURROUNDINGS_SECONDS, **arguments)

    async def devices(self, is_unsafe: Callable[[gpus.Gpu], bool]) -> Evidence:
        """Reads what the drivers say of their state."""
        # One round at a time, so that each knows what the last left stuck.
        async with self._reading:
            allowed, passed_over = debugfs.reads(resetting=_devices(is_unsafe))
            evidence = await self.read([*monitors.reads(), *allowed])
        evidence.missing += passed_over
        return evidence

    async def clients(self, is_unsafe: Callable[[gpus.Gpu], bool]) -> Evidence:
        """Reads what the drivers say of each program that has a GPU open."""
        async with self._reading:
            what, resetting = "the clients' fdinfo", _devices(is_unsafe)
            return await self.run(what, "fdinfo.clients", _FDINFO_SECONDS, resetting=resetting)

    async def read(self, reads: Sequence[Read]) -> Evidence:
        """All at once: a GPU that fell asleep while a read waited its turn would be woken."""
        outputs: dict[Read, _Output] = {}

        async def read_one(read: Read) -> None:
            command = ["head", "-c", str(_limit(read) + 1), str(read.path)]
            outputs[read] = await self._output(str(read.path), command, READ_SECONDS)

        async with trio.open_nursery() as nursery:
            for read in reads:
                nursery.start_soon(read_one, read)
        evidence = Evidence()
        for read in reads:
            is_shared = sum(other.title == read.title for other in reads) > 1
            _present(evidence, read, outputs[read], is_shared)
        return evidence

    async def _output(self, key: str, command: list[str], seconds: float) -> _Output:
        for ended in [name for name, process in self._stuck.items() if process.poll() is not None]:
            del self._stuck[ended]
        seconds *= self.patience
        if key in self._stuck:
            return _Output(b"", "an earlier read has still not returned")
        try:
            async with child(command, cwd=PACKAGE_PARENT, stdout=PIPE, stderr=PIPE) as process:
                try:
                    with trio.move_on_after(seconds):
                        data = await read_all(process.stdout)
                        complaint = (await read_all(process.stderr)).decode(errors="replace")
                        if status := await process.wait():
                            cause = complaint.strip().rpartition(": ")[2]
                            return _Output(data, cause or f"it ended with status {status}")
                        return _Output(data, None)
                    # What waits on a driver's lock is no better off for another try.
                    self.is_overdue |= not _is_blocked(process.pid)
                finally:
                    if process.returncode is None:
                        self._stuck[key] = process
        except OSError as error:
            return _Output(b"", error.strerror)
        return _Output(b"", f"no answer within {seconds:g} s")


def _devices(is_unsafe: Callable[[gpus.Gpu], bool]) -> list[str]:
    return [gpu.device for gpu in gpus.all_gpus() if is_unsafe(gpu)]


def _is_blocked(pid: int) -> bool:
    return (gpus.attribute(Path(f"/proc/{pid}/stat")) or "").rpartition(") ")[2].startswith("D")


def _limit(read: Read) -> int:
    return _LARGEST_FILE if read.form == "binary" else _LARGEST_TEXT


def _present(evidence: Evidence, read: Read, output: _Output, is_shared: bool) -> None:
    data, failure = output
    if len(data) > (limit := _limit(read)):
        data, failure = data[:limit], f"all after the first {format_size(limit)}"
    if failure:
        name = f"{read.title} ({read.path.name})" if is_shared else read.title
        evidence.missing.append(f"{name}: {failure}")
    if not data.strip():
        return
    if read.form == "binary":
        evidence.files[f"{read.title.replace(' ', '-')}.bin"] = base64.b64encode(data).decode()
        return
    text = data.decode(errors="backslashreplace").rstrip("\n")
    if read.form == "words":
        text = textwrap.fill(" ".join(dict.fromkeys(text.split())), 98)
    elif read.form == "edid":
        text = "\n".join(data[at : at + 16].hex(" ") for at in range(0, len(data), 16))
        if model := monitors.model(data):
            evidence.details.append(("Monitors", f"{read.path.parent.name}: {model}"))
    if is_shared:
        separator = "\n" if "\n" in text else " "
        text = f"{read.path.name}:{separator}{text}"
    evidence.sections[read.title] = evidence.sections.get(read.title, "") + f"{text}\n"
