"""An incident's directory while it is being filled."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import trio
from trio.to_thread import run_sync as in_thread

from ..durable import copy_into, write_json
from ..model import Json
from ..report.store import write_manifest
from .storage import Storage


class Folder:
    """Every method raises OSError if the disk refuses, and can then be called again."""

    def __init__(self, storage: Storage, describe: Callable[[], Json]) -> None:
        self._storage, self._describe = storage, describe
        self.directory = Path()
        self.pieces: dict[str, Json] = {}
        # What could not be had, by whatever may yet get it.
        self.missing: dict[str, str] = {}
        self._writing = trio.Lock()

    @property
    def id(self) -> str:
        """Empty until the first piece is synced."""
        return self.directory.name

    def manifest(self) -> Json:
        listed = {"pieces": list(self.pieces.values()), "missing": list(self.missing.values())}
        return self._describe() | listed

    def room(self) -> int:
        return self._storage.retention.room(for_hang=self._describe()["kind"] == "hang")

    async def make_room(self, size: int) -> None:
        await self._storage.make_room(size, self._describe())

    async def create(self, snapshot: BinaryIO) -> None:
        await self.make_room(snapshot.seek(0, os.SEEK_END))
        self.list("snapshot-0", "snapshot")
        self.directory = await in_thread(self._storage.store.create, self.manifest(), snapshot)
        self._storage.busy.add(self.id)

    async def add(self, name: str, role: str, content: BinaryIO, **facts: object) -> None:
        await self.make_room(content.seek(0, os.SEEK_END))
        await in_thread(copy_into, self.directory / name, content)
        self.list(name, role, **facts)
        await self.save_manifest()

    async def add_json(self, name: str, role: str, value: object) -> None:
        await in_thread(write_json, self.directory / name, value)
        self.list(name, role)
        await self.save_manifest()

    def list(self, name: str, role: str, **facts: object) -> None:
        self.pieces[name] = {"name": name, "role": role, **facts}

    async def save_manifest(self) -> None:
        async with self._writing:
            await in_thread(write_manifest, self.directory, self.manifest())

    async def amend_manifest(self, *keys: str) -> None:
        """Once a capture has ended, the rest of its manifest stands as it is on disk."""
        async with self._writing:
            facts = self._describe()
            await in_thread(self._storage.store.amend, self.id, {key: facts[key] for key in keys})
