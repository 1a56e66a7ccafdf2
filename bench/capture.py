"""From a signal to a full ring synced on the host's disk, beside a bare write of as many bytes."""

import ctypes
import logging
import mmap
import os
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from flightrec.backends.ebpf import EbpfBackend
from flightrec.daemon.capture import steps
from flightrec.ebpf import layout
from flightrec.store.incidents import Store
from tests.helpers.bare_daemon import run_daemon, signal
from tests.helpers.vm.images import CACHE

RING_BYTES = 8 << 20
RUNS = 11


class MemoryBackend(EbpfBackend):
    """The host has no DRM. This is the real backend over plain memory, as full as it gets."""

    def __init__(self):
        nobody = SimpleNamespace(inherited=list, keep=lambda *_: None)
        super().__init__(0x15E, RING_BYTES, nobody, Path())
        self._state.rare_head = self._state.routine_head = 10 * RING_BYTES
        self._state.site_bytes = layout.SITE_ARENA_BYTES - layout.SITE_ALIGNMENT

    def _create_maps(self):
        sizes = {
            "rings": RING_BYTES + 2 * layout.MAX_RECORD_BYTES,
            "commits": ctypes.sizeof(layout.Commits),
            "state": ctypes.sizeof(layout.State),
        }
        for name, size in sizes.items():
            self._fds.add(name, os.memfd_create(name))
            os.ftruncate(self._fds[name], size)
        with mmap.mmap(self._fds["rings"], 0) as rings:
            rings.write(os.urandom(len(rings)))

    def refresh(self):
        pass


def write_and_sync(path, data):
    start = time.perf_counter()
    with path.open("wb") as file:
        file.write(data)
        os.fsync(file.fileno())
    return time.perf_counter() - start


def run(figures):
    figures.heading(f"From a signal to the ring on disk, on the host (median and worst of {RUNS})")
    steps.AFTERMATH_SECONDS = steps.QUIET_NS = 0
    logging.disable(logging.WARNING)
    ours, peer, backend = [], [], MemoryBackend()

    async def hang(daemon):
        start = time.perf_counter()
        await daemon.incidents.report(signal()).stored()
        ours.append(time.perf_counter() - start)

    # Not in /tmp, which may be memory.
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        for number in range(RUNS):
            store = Store(Path(scratch, str(number)))
            run_daemon(store, hang, backend=backend, release_dumps=False)
            data = next(store.root.glob("incidents/*/snapshot-0")).read_bytes()
            peer.append(write_and_sync(store.root / "peer", data))

    def words(times):
        return f"{statistics.median(times) * 1000:.0f} ms, {max(times) * 1000:.0f} ms"

    figures.show(f"write and fsync of {len(data) / 2**20:.0f} MiB", words(peer))
    ratio = statistics.median(ours) / statistics.median(peer)
    value = f"{words(ours)} ({ratio:.1f} times that)"
    figures.show("flightrec", value, "250 ms", statistics.median(ours) < 0.25)
