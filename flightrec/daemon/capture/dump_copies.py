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
from ...model.incident import Piece, Role, Severity
from ...model.outcomes import State
from . import kernel_dumps
from .chores import Chores
from .context import Context
from .dump_guard import DumpGuard, Obstacle
from .record import Record

MOST_DUMPS = 4
# The kernel keeps most devcoredumps for this long, and the last try falls within it.
KEPT_SECONDS = 300
RETRY_AFTER_SECONDS = (2, 15, 60, 120)
# For this long, a reset that is under way keeps the incident from counting as complete.
RESET_SECONDS = 20


class DumpCopies:
    """Runs the searches and the copies of one capture, and knows which of them will soon end."""

    def __init__(
        self,
        context: Context,
        record: Record,
        chores: Chores,
        on_change: Callable[[], Awaitable[None]],
    ) -> None:
        """Takes `on_change`, which must save the manifest."""
        self._context, self._record, self._chores = context, record, chores
        self._on_change = on_change
        # The searches and the dumps that keep the incident from counting as complete.
        self._busy: set[object] = set()
        # The dumps that this capture has tried to copy for long enough.
        self._given_up: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def look(self) -> None:
        """Starts to copy each dump of the incident's device that is new."""
        # Dumps come from hangs and faults. A frozen display or a request has none of its own.
        if self._record.verdict.kind.is_gpu_failure:
            self._start(object(), "the search for crash dumps", self._look)

    def _start(self, key: object, what: str, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            await self._chores.do(what, work)
            self._busy.discard(key)
            await self._on_change()

        self._busy.add(key)
        self._chores.start(key, run)

    async def _look(self) -> None:
        record, dumps = self._record, self._record.progress.dumps
        # The failure that kills the GPU gets its dump, however many repeats came before it.
        most, is_another_held = MOST_DUMPS + (record.verdict.outcome_state == State.DEAD), False
        for dump, identity in await self._context.dumps.waiting(partial(is_wanted, record)):
            owner = self._context.records.owner_of_dump(identity)
            is_done = identity in (*self._context.records.copied_dumps(), *self._given_up)
            if owner and owner != record.id:
                is_another_held = True
                record.note_missing(identity, f"a new {dump.type}: the kernel still held {owner}'s")
            elif identity not in dumps and len(dumps) >= most:
                record.note_missing("dumps", f"crash dumps after the first {MOST_DUMPS}")
            elif not is_done and not self._chores.has(identity):
                record.claim_dump(identity)
                self._start(identity, f"the {dump.type}", partial(self._keep, dump, identity))
        is_gone = record.group.dumps_announced and not dumps and not is_another_held
        gone = "the crash dump: the kernel did not hold it, or no longer did"
        record.note_missing("gone", gone if is_gone else None)

    async def _keep(self, dump: CrashDump, identity: str) -> None:
        async with aclosing(DumpGuard(dump, self._record.verdict, self._context)) as guard:
            if not await self._copy_when_safe(dump, identity, guard):
                self._given_up.add(identity)
                return
        await self._record.save_copied_dump(identity)
        self._context.dumps.release_later(dump, identity)

    async def _copy_when_safe(self, dump: CrashDump, identity: str, guard: DumpGuard) -> bool:
        deadline, pauses = trio.current_time() + KEPT_SECONDS, list(RETRY_AFTER_SECONDS)
        while await self._wait_until_safe(dump, identity, guard, deadline):
            failure = await self._write(dump, identity, guard)
            if not failure:
                self._record.note_missing(identity, None)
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
        # The copy begins at once. Saving the manifest first would give the GPU time to fail again.
        self._busy.add(identity)
        return True

    async def _show(self, identity: str, missing: str, *, is_busy: bool) -> None:
        shown = self._record.progress.missing.get(identity), identity in self._busy
        if shown != (missing, is_busy):
            self._record.note_missing(identity, missing)
            (self._busy.add if is_busy else self._busy.discard)(identity)
            await self._on_change()

    async def _write(
        self, dump: CrashDump, identity: str, guard: DumpGuard
    ) -> Obstacle | str | None:
        """Returns why the copy is not whole, or None if it is."""
        record = self._record
        name = f"{dump.type}-{record.progress.dumps.index(identity)}"
        is_hang = record.verdict.severity == Severity.HANG
        room = partial(self._context.storage.retention.room_for_dump, for_hang=is_hang)

        async def write() -> Obstacle | str | None:
            draft = await in_thread(Draft, record.directory / name)
            try:
                failure = await _guarded_copy(dump, draft, await in_thread(room), guard)
                earlier = record.pieces.get(name)
                # Of two partial copies, the longer is kept.
                if not failure or draft.size() > ((earlier and earlier.size) or 0):
                    await in_thread(draft.publish)
                    piece = Piece(name, Role.CRASH_DUMP, dump_type=dump.type, identity=identity)
                    await record.list_piece(replace(piece, is_whole=not failure))
                return failure
            finally:
                # Unlinking a gigabyte can take seconds.
                with trio.CancelScope(shield=True):
                    await in_thread(draft.discard)

        return await record.write(write)


def is_wanted(record: Record, dump: CrashDump) -> bool:
    is_its_gpu = record.group.is_about(usual_name(dump.gpu.driver), dump.gpu.device)
    return is_its_gpu and record.verdict.kind.is_gpu_failure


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
