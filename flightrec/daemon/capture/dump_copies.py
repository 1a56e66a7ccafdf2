"""Copies the kernel's crash dumps into one incident, beside the rest of its capture."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import trio
from trio.to_thread import run_sync as in_thread

from ...drivers import usual_name
from ...durable import Draft
from ...linux.crash_dumps import CrashDump
from ...model.incident import Piece, Role
from . import kernel_dumps
from .context import Context
from .dump_guard import DumpGuard, Obstacle
from .folder import Folder
from .progress import Progress

MOST_DUMPS = 4
# The kernel keeps most devcoredumps for this long, and the last try falls within it.
KEPT_SECONDS = 300
RETRY_AFTER_SECONDS = (2, 15, 60, 120)
# For this long, a reset that is under way keeps the incident from counting as complete.
RESET_SECONDS = 20


class DumpCopies:
    def __init__(
        self,
        context: Context,
        folder: Folder,
        nursery: trio.Nursery,
        on_change: Callable[[], Awaitable[None]],
    ) -> None:
        """Takes `on_change`, which must save the manifest."""
        self._context, self._kernel_dumps, self._progress = context, context.dumps, folder.progress
        self._folder, self._nursery, self._on_change = folder, nursery, on_change
        self._missing = folder.progress.missing
        self._started: set[str] = set()
        # The searches and the dumps that will soon be done with.
        self._busy: set[object] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def look(self) -> None:
        """Starts to copy each dump of the incident's device that is new."""
        # Dumps come from hangs and faults. A frozen display or a request has none of its own.
        if self._progress.group.verdict.kind.is_gpu_failure:
            self._busy.add(search := object())
            self._nursery.start_soon(self._look, search)

    async def _look(self, search: object) -> None:
        progress, owners = self._progress, self._kernel_dumps.owners
        is_another_held = False
        for dump, identity in await self._kernel_dumps.waiting(partial(is_wanted, progress)):
            if (owner := owners.get(identity, self._folder.id)) != self._folder.id:
                is_another_held = True
                self._missing[identity] = f"a new {dump.type}: the kernel still held {owner}'s"
            elif identity not in progress.dumps and len(progress.dumps) >= MOST_DUMPS:
                self._missing["dumps"] = f"crash dumps after the first {MOST_DUMPS}"
            elif identity not in owners and identity not in self._started:
                owners[identity] = self._folder.id
                progress.dumps += [] if identity in progress.dumps else [identity]
                self._started.add(identity)
                self._busy.add(identity)
                self._nursery.start_soon(self._keep, dump, identity)
        self._missing.pop("gone", None)
        if progress.group.dumps_announced and not progress.dumps and not is_another_held:
            self._missing["gone"] = "the crash dump: the kernel did not hold it, or no longer did"
        self._busy.remove(search)
        await self._on_change()

    async def _keep(self, dump: CrashDump, identity: str) -> None:
        guard = DumpGuard(dump, self._progress.group.verdict, self._context)
        is_whole = False
        try:
            async with aclosing(guard):
                is_whole = await self._copy_when_safe(dump, identity, guard)
        finally:
            if not is_whole:
                del self._kernel_dumps.owners[identity]
        self._busy.discard(identity)
        await self._on_change()
        if is_whole:
            self._kernel_dumps.release_later(dump, identity)

    async def _copy_when_safe(self, dump: CrashDump, identity: str, guard: DumpGuard) -> bool:
        deadline, pauses = trio.current_time() + KEPT_SECONDS, list(RETRY_AFTER_SECONDS)
        while await self._wait_until_safe(dump, identity, guard, deadline):
            failure = await self._folder.persist(partial(self._write, dump, identity, guard))
            if not failure:
                self._missing.pop(identity, None)
                return True
            if isinstance(failure, Obstacle):
                await self._show(identity, _left_unread(dump, failure), is_busy=True)
                continue
            await self._show(identity, f"part or all of the {dump.type}: {failure}", is_busy=False)
            if not pauses:
                break
            await trio.sleep(pauses.pop(0))
        return False

    async def _wait_until_safe(
        self, dump: CrashDump, identity: str, guard: DumpGuard, deadline: float
    ) -> bool:
        patient_until = trio.current_time() + RESET_SECONDS
        while obstacle := await guard.obstacle():
            is_busy = obstacle.is_passing and trio.current_time() < patient_until
            await self._show(identity, _left_unread(dump, obstacle), is_busy=is_busy)
            if trio.current_time() > deadline or not dump.path.exists():
                return False
            await guard.next_change()
        # The manifest is not saved first, as the GPU could fail again meanwhile.
        self._busy.add(identity)
        return True

    async def _show(self, identity: str, missing: str, *, is_busy: bool) -> None:
        if (self._missing.get(identity), identity in self._busy) != (missing, is_busy):
            self._missing[identity] = missing
            (self._busy.add if is_busy else self._busy.discard)(identity)
            await self._on_change()

    async def _write(
        self, dump: CrashDump, identity: str, guard: DumpGuard
    ) -> Obstacle | str | None:
        """Returns why the copy is not whole, or None if it is."""
        folder, name = self._folder, f"{dump.type}-{self._progress.dumps.index(identity)}"
        draft = await in_thread(Draft, folder.directory / name)
        try:
            failure = await _guarded_copy(dump, draft, await in_thread(folder.room), guard)
            size, earlier = draft.size(), folder.pieces.get(name)
            # Of two partial copies, the longer is kept.
            if not failure or size > ((earlier and earlier.size) or 0):
                await in_thread(draft.publish)
                piece = Piece(name, Role.CRASH_DUMP, dump_type=dump.type, identity=identity)
                await folder.list_piece(replace(piece, is_whole=not failure))
            return failure
        finally:
            draft.discard()


def is_wanted(progress: Progress, dump: CrashDump) -> bool:
    group = progress.group
    is_its_gpu = group.is_about(usual_name(dump.gpu.driver), dump.gpu.device)
    return is_its_gpu and group.verdict.kind.is_gpu_failure


async def _guarded_copy(
    dump: CrashDump, draft: Draft, room: int, guard: DumpGuard
) -> Obstacle | str | None:
    if obstacle := await guard.obstacle():
        return obstacle
    result: Obstacle | str | OSError | None = None

    async def watch() -> None:
        nonlocal result
        result = await guard.next_obstacle()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        try:
            result = await kernel_dumps.copy(dump, draft, room)
        except OSError as error:
            result = error
        nursery.cancel_scope.cancel()
    if isinstance(result, OSError):
        raise result
    return result


def _left_unread(dump: CrashDump, obstacle: Obstacle) -> str:
    return f"the {dump.type}: left unread, as reading it touches the GPU, and {obstacle.reason}"
