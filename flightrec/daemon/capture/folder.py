"""Fills an incident's directory, on a disk that may refuse."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import trio
from trio.to_thread import run_sync as in_thread

from ...durable import copy_into
from ...errors import FlightrecError
from ...model import codec
from ...model.incident import Manifest, Piece, Role, Severity
from ...store import manifests
from ...store.incidents import Incident
from ...store.pieces import with_checksum
from ..changes import Changes
from .context import Context
from .progress import Progress

# While the disk refuses, this many captures wait in memory, and try again this often.
MOST_WAITING = 2
DISK_RETRY_SECONDS = 10

FIRST_SNAPSHOT = Piece("snapshot-0", Role.SNAPSHOT)

_T = TypeVar("_T")


class Folder:
    """Writes one incident's files. Its methods wait for the disk, or give up with an OSError."""

    def __init__(self, context: Context, progress: Progress) -> None:
        self._context, self._storage, self.progress = context, context.storage, progress
        progress.is_complete = False
        self.directory = Path()
        self.pieces: dict[str, Piece] = {}
        # How many signals an earlier daemon had saved everything for.
        self.signals_saved = 0
        # Why the latest write failed, if it did.
        self.failure: FlightrecError | None = None
        # The copy in memory that reports show until the disk takes the incident.
        self.stand_in: Path | None = None
        # Of anything about the capture.
        self.changes = Changes()
        self._writing = trio.Lock()

    @property
    def id(self) -> str:
        """Gives the incident's ID, which is empty until its first piece is synced."""
        return self.directory.name

    def _manifest(self) -> Manifest:
        return self.progress.manifest(list(self.pieces.values()) or [FIRST_SNAPSHOT])

    def incident(self) -> Incident:
        return Incident(self.directory, self._manifest())

    def room(self) -> int:
        is_hang = self.progress.group.verdict.severity == Severity.HANG
        return self._storage.retention.room(for_hang=is_hang)

    def take_over(self, incident: Incident) -> None:
        """Goes on in the directory that an earlier daemon began."""
        manifest = incident.manifest
        self.signals_saved = manifest.signal_count if manifest.is_complete else 0
        self._occupy(incident)

    async def create(self, snapshot: BinaryIO) -> None:
        async def create() -> Incident:
            await self._make_room(snapshot)
            manifest = self._manifest()
            return Incident(
                await in_thread(self._storage.store.create, manifest, snapshot), manifest
            )

        async def stand_in() -> None:
            manifest, in_memory = self._manifest(), self._storage.in_memory
            manifest.missing.append("all but the ring: this incident waits in memory for the disk")
            with suppress(OSError):
                if self.stand_in:
                    await in_thread(manifests.write, self.stand_in, manifest)
                else:
                    self.stand_in = await in_thread(in_memory.create, manifest, snapshot)

        self._occupy(await self.persist(create, meanwhile=stand_in))

    def _occupy(self, incident: Incident) -> None:
        self.pieces = {piece.name: piece for piece in incident.manifest.pieces}
        self.directory, self.progress.is_stored = incident.directory, True
        self._storage.busy.add(self.id)
        self.changes.notify()
        if self.stand_in:
            with suppress(OSError, FlightrecError):
                self._storage.in_memory.remove(self.stand_in.name)
            self.stand_in = None

    async def add(self, piece: Piece, content: BinaryIO) -> None:
        async def write() -> None:
            await self._make_room(content)
            await in_thread(copy_into, self.directory / piece.name, content)

        await self.persist(write)
        await self.list_piece(piece)
        await self.save_manifest()

    async def add_json(self, piece: Piece, record: object) -> None:
        await self.changes.until(lambda: bool(self.id))
        await self.persist(lambda: in_thread(codec.write, self.directory / piece.name, record))
        await self.list_piece(piece)
        await self.save_manifest()

    async def list_piece(self, piece: Piece) -> None:
        """Puts a file that is already synced in the next manifest, with its checksum."""
        self.pieces[piece.name] = await in_thread(with_checksum, piece, self.directory)

    async def save_manifest(self) -> None:
        async def write() -> None:
            async with self._writing:
                # The next daemon trusts the runtime state, which must never be behind the manifest.
                self._context.recorder.state.save()
                await in_thread(manifests.write, self.directory, self._manifest())

        await self.changes.until(lambda: bool(self.id))
        await self.persist(write)

    async def _make_room(self, content: BinaryIO) -> None:
        severity = self.progress.group.verdict.severity
        await self._storage.make_room(content.seek(0, os.SEEK_END), severity)

    async def persist(
        self,
        step: Callable[[], Awaitable[_T]],
        meanwhile: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint,
    ) -> _T:
        """Runs a step that writes until it works. `meanwhile` runs before each wait."""
        storage, stopping = self._storage, self._context.stopping
        while True:
            was_stopping, refusals = stopping.is_set(), storage.refusals
            try:
                result = await step()
                storage.works(refusals)
                if self not in storage.waiting:
                    self.failure = None
                return result
            except OSError as error:
                if self.id and not self.directory.exists():
                    raise
                self.failure = storage.failed(error)
                if not self._may_wait():
                    raise
            storage.waiting.append(self)
            try:
                await meanwhile()
                self.changes.notify()
                with trio.move_on_after(DISK_RETRY_SECONDS):
                    await (trio.sleep_forever if was_stopping else stopping.wait)()
                    # A stop waits for this last try.
                    self.failure = None
            finally:
                storage.waiting.remove(self)

    def _may_wait(self) -> bool:
        is_minor = self.progress.group.verdict.severity <= Severity.REQUESTED
        return not is_minor and len(set(self._storage.waiting) - {self}) < MOST_WAITING
