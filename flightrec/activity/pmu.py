"""Measures the load of each engine, with i915's perf PMU.

Its events never wake the GPU. But they hold the module, so they are open only while a client of
the GPU holds it anyway, and only on a kernel that takes them back when the driver is unbound.

xe's PMU is never opened: each of its events holds a runtime PM reference and forcewake.
"""

import os
import re
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..linux import drm_files, gpus, syscalls
from ..linux.drm_files import DrmFile
from ..linux.files import attribute, matching
from ..model.system import Gpu

_WATCH_SECONDS = 0.05
# A name in the BTF of kernels whose perf_pmu_unregister() detaches open events. On the others it
# frees memory that those events still point to.
_REVOKED = b"\0PERF_EVENT_STATE_REVOKED\0"
_COUNT = struct.Struct("=Q")


class EngineLoad(NamedTuple):
    device: str
    engine: str
    busy: float


class _Pmu(NamedTuple):
    path: Path
    # It changes when the driver is bound again.
    event_type: int
    gpu: Gpu
    device: Path


class EngineMeter:
    def __init__(self) -> None:
        # Why a PMU gave nothing in the last sample.
        self.notes: list[str] = []
        self._open: dict[_Pmu, _Events] = {}
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None

    def sample(self) -> list[EngineLoad]:
        """Gives each engine's load since the previous call."""
        pmus = list(_pmus())
        clients = drm_files.survey().files if pmus else {}
        loads, notes = [], []
        with self._lock:
            for gone in self._open.keys() - pmus:
                self._release(gone)
            for pmu in pmus:
                try:
                    found, why = self._sample(pmu, clients.get(pmu.device, []))
                except (OSError, ValueError, struct.error) as error:
                    self._release(pmu)
                    found, why = {}, _in_words(error)
                loads += [
                    EngineLoad(pmu.gpu.device, engine, busy) for engine, busy in found.items()
                ]
                if why:
                    notes.append(f"{pmu.gpu.card}'s engine counters: {why}")
            if self._open and not self._watcher:
                self._watcher = threading.Thread(target=self._watch, daemon=True)
                self._watcher.start()
        self.notes = notes
        return loads

    def close(self) -> None:
        with self._lock:
            for pmu in list(self._open):
                self._release(pmu)

    def _sample(self, pmu: _Pmu, clients: list[DrmFile]) -> tuple[dict[str, float], str | None]:
        if not clients:
            self._release(pmu)
            return {}, "no process is seen to use the GPU, and they would keep its driver loaded"
        if not self._kernel_revokes_events:
            return {}, "they could crash this kernel if the driver were unbound"
        if not (events := self._open.get(pmu)):
            self._open[pmu] = _Events(pmu, clients)
            return {}, None
        events.clients = clients
        return events.loads(), None

    @cached_property
    def _kernel_revokes_events(self) -> bool:
        with suppress(OSError):
            return _REVOKED in (gpus.SYSFS / "kernel/btf/vmlinux").read_bytes()
        return False

    def _release(self, pmu: _Pmu) -> None:
        if events := self._open.pop(pmu, None):
            events.close()

    def _watch(self) -> None:
        """Closes the events when their last client goes, as a script may unload the driver next."""
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                for pmu, events in list(self._open.items()):
                    if not (pmu.path.exists() and any(map(DrmFile.is_open, events.clients))):
                        self._release(pmu)
                if not self._open:
                    self._watcher = None
                    return


class _Events:
    """Holds the open events of one PMU."""

    def __init__(self, pmu: _Pmu, clients: list[DrmFile]) -> None:
        self._pmu, self.clients = pmu, clients
        with ExitStack() as self._opened:
            self._engines = {
                event.name.removesuffix("-busy"): self._open(event)
                for event in matching(pmu.path, "events/*-busy")
            }
            if not self._engines:
                raise ValueError("the driver offers none")
            self._counts = self._read()
            self.close = self._opened.pop_all().close

    def loads(self) -> dict[str, float]:
        before, self._counts = self._counts, self._read()
        loads = {}
        for name, (busy, total) in self._counts.items():
            work, span = busy - before[name][0], total - before[name][1]
            loads[name] = min(max(work / span, 0.0), 1.0) if span > 0 else 0.0
        return loads

    def _read(self) -> dict[str, tuple[int, int]]:
        """Gives each engine's busy time, and when it was read."""
        return {name: (_count(fd), time.monotonic_ns()) for name, fd in self._engines.items()}

    def _open(self, event: Path) -> int:
        path = self._pmu.path
        field, _, value = event.read_text().strip().partition("=")
        if field != "config":
            raise ValueError(f"their field {field} is not known")
        cpu = int(re.split("[,-]", attribute(path / "cpumask") or "0")[0])
        fd = syscalls.perf_event_open(self._pmu.event_type, pid=-1, cpu=cpu, config=int(value, 0))
        self._opened.callback(os.close, fd)
        return fd


def _pmus() -> Iterator[_Pmu]:
    directory = gpus.SYSFS / "bus/event_source/devices"
    for gpu in gpus.all_gpus():
        address = gpu.device.replace(":", "_")
        # An integrated GPU's has no address in its name.
        names = [f"i915_{address}", *(["i915"] if _is_integrated(gpu) else [])]
        for name in names:
            if gpu.card and (event_type := attribute(directory / name / "type")):
                yield _Pmu(directory / name, int(event_type), gpu, gpus.device_of(gpu.card))
                break


def _is_integrated(gpu: Gpu) -> bool:
    # A discrete GPU is always behind a bridge of its own.
    return gpu.driver == "i915" and gpu.device.startswith("0000:00:")


def _count(fd: int) -> int:
    count: int = _COUNT.unpack(os.read(fd, _COUNT.size))[0]
    return count


def _in_words(error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "permission denied"
    if isinstance(error, OSError):
        return f"they cannot be read ({error.strerror})"
    return "they have stopped" if isinstance(error, struct.error) else str(error)
