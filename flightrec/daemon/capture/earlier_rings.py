"""Keeps the copies of the ring that every report of this boot begins with."""

import logging
from contextlib import suppress

import trio
from trio.to_thread import run_sync as in_thread

from ...ebpf.reading.ring import own_index
from ...model.snapshot import SnapshotInfo
from ...store import boots
from ...store.boots import BootRecord
from ...store.snapshots import Snapshot
from ..recorder import Recorder

# A driver that is not in the initramfs loads about when the daemon starts.
_START_UP_PAUSES = (0, 15)

log = logging.getLogger(__name__)


async def keep_replaced_ring(recorder: Recorder, record: BootRecord) -> None:
    """Keeps the ring that the last daemon saved as it stopped, if this one could not adopt it."""

    def keep() -> bool:
        ebpf = recorder.backends.ebpf
        rings = Snapshot.open(record.shutdown).info.rings
        if not own_index(rings) or (ebpf and ebpf.has_ring_of(rings)):
            return False
        record.keep_shutdown_as_replaced_ring()
        return True

    with suppress(OSError, ValueError):
        if recorder.state.is_restart and await in_thread(keep):
            recorder.state.remark("the ring began anew, and the one before it is kept")


async def keep_start_up(recorder: Recorder, record: BootRecord) -> None:
    """Keeps the ring that the initramfs began, before the drivers' first lines are overwritten."""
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
            try:
                await in_thread(boots.pack, record.start_up, file)
                recorder.start_up = info.status
            except OSError as error:
                log.warning("cannot keep the drivers' start-up: %s", error.strerror)


def _has_wrapped(info: SnapshotInfo) -> bool:
    index = own_index(info.rings)
    return not index or any(ring["tail"] for ring in index["rings"].values())
