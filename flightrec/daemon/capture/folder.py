"""An incident's directory while it is being filled, on a disk that may refuse."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import BinaryIO, TypeVar

import trio
from trio.to_thread import run_sync as in_thread

from ...durable import copy_into, write_json
from ...errors import FlightrecError
from ...model import Json
from ...store.incidents import Incident, write_manifest
from ...store.pieces import fingerprint
from .context import Context
from .progress import IN_MANIFEST, Progress

# While the disk refuses, this many captures wait in memory, and try again this often.
MOST_WAITING = 2
DISK_RETRY_SECONDS = 10

_FIRST_PIECE = {"name": "snapshot-0", "role": "snapshot"}
_T = TypeVar("_T")


class Folder:
    """Its methods wait for the disk, and raise OSError only when they give up on it."""

    def __init__(
        self,
        context: Context,
        progress: Progress,
        describe: Callable[[], Json],
        on_failure: Callable[[], None],
    ) -> None:
        self._context, self._storage, self._progress = context, context.storage, progress
        self._describe, self._on_failure = describe, on_failure
        self.directory = Path()
        self.pieces: dict[str, Json] = {}
        # Why the latest write failed, if it did.
        self.failure: FlightrecError | None = None
        # The copy in memory that reports show until the disk takes the incident.
        self.stand_in: Path | None = None
        self._created = trio.Event()
        self._writing = trio.Lock()

    @property
    def id(self) -> str:
        """Empty until the first piece is synced."""
        return self.directory.name

    def manifest(self) -> Json:
        listed = {
            "pieces": list(self.pieces.values()),
            "missing": list(self._progress.missing.values()),
            IN_MANIFEST: self._progress.to_json(),
        }
        # A thread writes it while more signals arrive.
        return deepcopy(self._describe() | listed)

    def room(self) -> int:
        return self._storage.retention.room(for_hang=self._progress.group.verdict.kind == "hang")

    def reopen(self, incident: Incident) -> None:
        """Takes over the directory that an earlier daemon began."""
        self.pieces = {piece["name"]: piece for piece in incident.manifest["pieces"]}
        self._occupy(incident.directory)

    async def create(self, snapshot: BinaryIO) -> None:
        async def create() -> Path:
            await self._make_room(snapshot)
            self.pieces["snapshot-0"] = dict(_FIRST_PIECE)
            manifest = self.manifest()
            directory = await in_thread(self._storage.store.create, manifest, snapshot)
            self.pieces["snapshot-0"] = manifest["pieces"][0]
            return directory

        async def stand_in() -> None:
            self.pieces["snapshot-0"] = dict(_FIRST_PIECE)
            manifest = self.manifest()
            manifest["missing"].append(
                "all but the ring: this incident waits in memory for the disk"
            )
            with suppress(OSError):
                if self.stand_in:
                    await in_thread(write_manifest, self.stand_in, manifest)
                else:
                    self.stand_in = await in_thread(
                        self._storage.in_memory.create, manifest, snapshot
                    )

        self._occupy(await self.persist(create, meanwhile=stand_in))

    def _occupy(self, directory: Path) -> None:
        self.directory, self._progress.is_stored = directory, True
        self._storage.busy.add(self.id)
        self._created.set()
        if self.stand_in:
            with suppress(OSError, FlightrecError):
                self._storage.in_memory.remove(self.stand_in.name)
            self.stand_in = None

    async def add(self, name: str, role: str, content: BinaryIO, **facts: object) -> None:
        async def write() -> None:
            await self._make_room(content)
            await in_thread(copy_into, self.directory / name, content)

        await self.persist(write)
        await self.list_file(name, role, **facts)
        await self.save_manifest()

    async def add_json(self, name: str, role: str, value: object) -> None:
        await self._created.wait()
        await self.persist(lambda: in_thread(write_json, self.directory / name, value))
        await self.list_file(name, role)
        await self.save_manifest()

    async def list_file(self, name: str, role: str, **facts: object) -> None:
        """Puts a file that is already synced in the next manifest, with its checksum."""
        checksum = await in_thread(fingerprint, self.directory / name)
        self.pieces[name] = {"name": name, "role": role, **facts, **checksum}

    async def save_manifest(self) -> None:
        async def write() -> None:
            async with self._writing:
                # The next daemon trusts the state, which must never be behind the manifest.
                self._context.recorder.state.save()
                await in_thread(write_manifest, self.directory, self.manifest())

        await self._created.wait()
        await self.persist(write)

    async def _make_room(self, content: BinaryIO) -> None:
        await self._storage.make_room(content.seek(0, os.SEEK_END), self._describe())

    async def persist(
        self,
        step: Callable[[], Awaitable[_T]],
        meanwhile: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint,
    ) -> _T:
        """Runs a step that writes until it works. `meanwhile` runs before each wait."""
        waiting, stopping = self._storage.waiting, self._context.stopping
        try:
            while True:
                was_stopping = stopping.is_set()
                try:
                    result = await step()
                    self._storage.works()
                    self.failure = None
                    return result
                except OSError as error:
                    if self.id and not self.directory.exists():
                        raise
                    self.failure = self._storage.failed(error)
                    if not self._may_wait():
                        raise
                waiting.add(self)
                await meanwhile()
                self._on_failure()
                with trio.move_on_after(DISK_RETRY_SECONDS):
                    await (trio.sleep_forever if was_stopping else stopping.wait)()
                    # A stop waits for this last try.
                    self.failure = None
        finally:
            waiting.discard(self)

    def _may_wait(self) -> bool:
        group = self._progress.group
        is_minor = group.is_glitch or group.verdict.kind == "requested"
        return not is_minor and len(self._storage.waiting - {self}) < MOST_WAITING
