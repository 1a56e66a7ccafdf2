"""Keeps what every report of this boot begins with, before the ring and the log overwrite it."""

from contextlib import closing, suppress
from io import BytesIO
from itertools import islice

import trio
from trio.to_thread import run_sync as in_thread

from ...durable import copy_into
from ...ebpf.reading.ring import own_index
from ...errors import FlightrecError
from ...linux import clock
from ...linux.kernel_log import KernelLog
from ...model.snapshot import SnapshotInfo
from ...store import boots
from ...store.boots import BootRecord
from ...store.snapshots import Snapshot
from ..capture.context import Context

# A driver that is not in the initramfs loads about when the daemon starts.
_START_UP_PAUSES = (0, 15)
# Drivers load, and a session starts, in the first minutes.
_BOOT_LOG_PAUSES = (0, 20, 100)
_MOST_LOG_LINES = 5000


async def keep_boot_log(context: Context, record: BootRecord) -> None:
    """Keeps the kernel log from boot, which maintainers ask for even after days."""
    # If the log cannot be read, the status already says so.
    with suppress(FlightrecError), closing(KernelLog()) as source:
        if await in_thread(record.boot_log.exists):
            return
        lines: list[bytes] = []
        for pause in _BOOT_LOG_PAUSES:
            await trio.sleep(pause)
            unread = source.records(clock.stamp_now(context.recorder.log_clock.samples))
            if new := await in_thread(list, islice(unread, _MOST_LOG_LINES - len(lines))):
                lines += new
                with context.storage.writing():
                    await in_thread(copy_into, record.boot_log, BytesIO(b"".join(lines)))


async def keep_replaced_ring(context: Context, record: BootRecord) -> None:
    """Keeps the ring that the last daemon saved as it stopped, if this one could not adopt it."""
    state, ebpf, rings = context.recorder.state, context.recorder.backends.ebpf, []
    if state.is_restart:
        with suppress(OSError, ValueError):
            rings = (await in_thread(Snapshot.open, record.shutdown)).info.rings
    if own_index(rings) and not (ebpf and ebpf.has_ring_of(rings)):
        with context.storage.writing():
            await in_thread(record.keep_shutdown_as_replaced_ring)
            state.remark("the ring began anew, and the one before it is kept")


async def keep_start_up(context: Context, record: BootRecord) -> None:
    """Keeps the ring that the initramfs began, which has the drivers' first lines."""
    recorder = context.recorder
    with suppress(OSError, ValueError):
        recorder.start_up = (await in_thread(Snapshot.open, record.start_up)).info.status
    if recorder.start_up or not recorder.is_from_initramfs:
        return
    for pause in _START_UP_PAUSES:
        await trio.sleep(pause)
        file, info = await recorder.snapshot(is_start_up=True)
        with file:
            if recorder.start_up and _has_wrapped(info):
                return
            with context.storage.writing():
                await in_thread(boots.pack, record.start_up, file)
                recorder.start_up = info.status


def _has_wrapped(info: SnapshotInfo) -> bool:
    index = own_index(info.rings)
    return not index or any(ring["tail"] for ring in index["rings"].values())
