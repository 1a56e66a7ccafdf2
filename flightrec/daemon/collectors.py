"""Collects evidence in children with deadlines. A child that is stuck is never joined by more."""

import base64
import json
import textwrap
from collections.abc import Sequence
from subprocess import PIPE
from typing import NamedTuple

import trio

from ..collect import debugfs, monitors
from ..collect.evidence import Evidence
from ..collect.reads import Read
from ..units import KIB, format_size
from .children import PACKAGE_PARENT, child, module_command, read_all

READ_SECONDS = 2
_LARGEST_TEXT, _LARGEST_FILE = 256 * KIB, 1024 * KIB
_SURROUNDINGS_SECONDS = _FDINFO_SECONDS = 15


class _Output(NamedTuple):
    data: bytes
    failure: str | None


class Collectors:
    def __init__(self) -> None:
        # Children that not even SIGKILL has ended, by what they were to collect.
        self._stuck: dict[str, trio.Process] = {}
        self._reading = trio.Lock()

    async def run(self, what: str, collector: str, seconds: float, **arguments: object) -> Evidence:
        """`collector` is a module of flightrec.collect and its function, joined by a dot."""
        command = module_command("collect", *collector.split("."), json.dumps(arguments))
        output, failure = await self._output(what, command, seconds)
        if failure:
            return Evidence(missing=[f"{what}: {failure}"])
        return Evidence.from_json(json.loads(output))

    async def surroundings(self, boot_id: str, client: int | None = None) -> Evidence:
        what = "the compositor's details and journal lines"
        collector = "surroundings.describe"
        return await self.run(
            what, collector, _SURROUNDINGS_SECONDS, boot_id=boot_id, client=client
        )

    async def devices(self, *, may_be_resetting: bool) -> Evidence:
        """What the drivers say of their state."""
        # One round at a time, so that each knows what the last left stuck.
        async with self._reading:
            allowed, passed_over = debugfs.reads(may_be_resetting=may_be_resetting)
            evidence = await self.read([*monitors.reads(), *allowed])
            what, collector = "the clients' fdinfo", "fdinfo.clients"
            evidence.extend(
                await self.run(what, collector, _FDINFO_SECONDS, may_be_resetting=may_be_resetting)
            )
        evidence.missing += passed_over
        return evidence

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
        self._stuck = {k: process for k, process in self._stuck.items() if process.poll() is None}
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
                finally:
                    self._stuck[key] = process
        except OSError as error:
            return _Output(b"", error.strerror)
        return _Output(b"", f"no answer within {seconds:g} s")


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
