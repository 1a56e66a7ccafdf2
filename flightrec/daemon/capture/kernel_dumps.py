"""Copies the kernel's crash dumps, each once, and then frees them for the next hang.

Reading a dump can block in its driver for good, so children do all the reading and writing.
"""

import logging
import zlib
from collections.abc import Callable
from contextlib import AsyncExitStack

import trio

from ...durable import Draft
from ...linux import crash_dumps
from ...linux.crash_dumps import DEVCOREDUMP, NO_ERROR_STATE, CrashDump
from ...units import MIB, format_size
from .. import children
from ..tasks import Tasks

# Other collectors, such as a distribution's, get this long to take their own copy.
RELEASE_AFTER_SECONDS = 60
STALL_SECONDS = 30
LARGEST_DUMP = 1024 * MIB
_RELEASING = "freeing the kernel's crash dump"

log = logging.getLogger(__name__)


async def identify(dump: CrashDump) -> str | None:
    """Gives what tells this dump from any other of this boot, or None if there is no dump."""
    if dump.type == DEVCOREDUMP:
        return dump.path.parent.name if dump.path.exists() else None
    # i915 has one file for every hang, and begins each dump with its time.
    async with children.started(["head", "-c", "4096", str(dump.path)]) as child:
        head = child.stdout if await children.finish(child, STALL_SECONDS) else b""
    if not head or head.startswith(NO_ERROR_STATE):
        return None
    return f"{dump.gpu.device}-{zlib.crc32(head):08x}"


async def copy(dump: CrashDump, draft: Draft, room: int) -> str | None:
    """Returns why the copy is not whole, or None if it is."""
    limit = min(LARGEST_DUMP, max(room, 0))
    command = ["head", "-c", str(limit), str(dump.path)]
    # Through a pipe, so that the reading ends with the daemon that watches over it.
    async with AsyncExitStack() as stack:
        try:
            child = await stack.enter_async_context(children.started(command))
        except OSError as error:
            # Only what the disk refuses is raised.
            return error.strerror
        while data := await children.next_output(child, STALL_SECONDS):
            await trio.to_thread.run_sync(_append, draft, data)
    if data is None:
        return f"the driver gave nothing more for {STALL_SECONDS} s"
    if child.failure:
        return child.failure
    if draft.size() >= LARGEST_DUMP:
        return f"it is larger than {format_size(LARGEST_DUMP)}"
    if draft.size() >= limit:
        return "the disk has no more room"
    return None if draft.size() else "it was empty"


def _append(draft: Draft, data: bytes) -> None:
    draft.file.write(data)
    draft.file.flush()


class KernelDumps:
    """Lists the dumps that the kernel holds, and frees those that have been copied."""

    def __init__(self, tasks: Tasks, *, release: bool) -> None:
        self._tasks, self._release = tasks, release

    def release_copied(self, identities: set[str]) -> None:
        """Frees what an earlier daemon of this boot copied, but did not live to free."""

        async def release() -> None:
            for dump, identity in await self.waiting():
                if identity in identities:
                    self.release_later(dump, identity)

        if identities:
            self._tasks.start(_RELEASING, release)

    async def waiting(
        self, is_wanted: Callable[[CrashDump], bool] = lambda _: True
    ) -> list[tuple[CrashDump, str]]:
        """Lists the dumps that the kernel holds, each with its identity."""
        wanted = filter(is_wanted, crash_dumps.candidates())
        return [(dump, identity) for dump in wanted if (identity := await identify(dump))]

    def release_later(self, dump: CrashDump, identity: str) -> None:
        """Frees the kernel's dump after a while. Call it only once a whole copy is synced."""
        if self._release:
            self._tasks.start(_RELEASING, _release, dump, identity)


async def _release(dump: CrashDump, identity: str) -> None:
    await trio.sleep(RELEASE_AFTER_SECONDS)
    try:
        # Someone may have freed it already, and the dump that is there now is not ours to free.
        if await identify(dump) != identity:
            return
        command = ["dd", "if=/dev/zero", f"of={dump.path}", "bs=1", "count=1", "conv=nocreat"]
        async with children.started([*command, "status=none"]) as child:
            failure = child.failure if await children.finish(child, STALL_SECONDS) else "no answer"
    except OSError as error:
        failure = error.strerror
    if failure:
        log.warning("cannot release %s: %s", dump.path, failure)
    else:
        log.info("released the kernel's copy of %s", identity)
