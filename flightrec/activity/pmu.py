"""The load of each engine, from the perf PMU of i915 or xe.

An open event holds the driver's module, so events are open only while a client of the GPU holds
it anyway. On xe an event also resumes the GPU and holds it awake, so there they are opened only on
a GPU that is awake, and closed as soon as it is idle.
"""

import itertools
import os
import re
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from .. import syscalls
from ..collect import autosuspend, drm_files, gpus
from ..collect.drm_files import DrmFile
from ..model import Json
from ..units import SECOND

# In the order of DRM_XE_ENGINE_CLASS_*, with the names that i915 gives them.
_XE_CLASSES = ("rcs", "bcs", "vcs", "vecs", "ccs")
_XE_MOST_INSTANCES = 9
_XE_ACTIVE, _XE_TOTAL = "engine-active-ticks", "engine-total-ticks"
_WATCH_SECONDS = 0.05
# A caller that has stopped sampling would not notice that the GPU has gone idle.
_LONGEST_UNSAMPLED_NS = 10 * SECOND
_COUNT = struct.Struct("=Q")


class _Pmu(NamedTuple):
    path: Path
    # It changes when the driver is bound again.
    event_type: int
    gpu: gpus.Gpu
    device: Path

    @property
    def is_xe(self) -> bool:
        return self.path.name.startswith("xe")


class _Engine(NamedTuple):
    busy_fd: int
    # Without one, the busy count is in nanoseconds.
    total_fd: int | None


class EngineMeter:
    def __init__(self) -> None:
        # Why a PMU gave nothing in the last sample.
        self.notes: list[str] = []
        self._open: dict[_Pmu, _Events] = {}
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None

    def sample(self) -> list[Json]:
        """Each engine's load since the previous call."""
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
                    {"device": pmu.gpu.device, "engine": engine, "busy": busy}
                    for engine, busy in found.items()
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
        if not (events := self._open.get(pmu)):
            if why := _why_not_now(pmu):
                return {}, why
            try:
                self._open[pmu] = _Events(pmu, clients)
            except OSError as error:
                # Only a refusal is sure to have come before the driver was asked.
                if not isinstance(error, PermissionError):
                    _let_rest(pmu)
                raise
            return {}, None
        events.clients = clients
        loads = events.loads()
        if pmu.is_xe and not any(loads.values()):
            self._release(pmu)
        return loads, None

    def _release(self, pmu: _Pmu) -> None:
        if events := self._open.pop(pmu, None):
            events.close()
            _let_rest(pmu)

    def _watch(self) -> None:
        """A script that stops the compositor and unloads the driver does not wait for a sample."""
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                for pmu, events in list(self._open.items()):
                    is_forgotten = time.monotonic_ns() - events.read_at > _LONGEST_UNSAMPLED_NS
                    is_in_use = pmu.path.exists() and any(map(DrmFile.is_open, events.clients))
                    if not is_in_use or (pmu.is_xe and is_forgotten):
                        self._release(pmu)
                if not self._open:
                    self._watcher = None
                    return


class _Events:
    """The open events of one PMU."""

    def __init__(self, pmu: _Pmu, clients: list[DrmFile]) -> None:
        self._pmu, self.clients = pmu, clients
        with ExitStack() as self._opened:
            self._engines = dict(self._xe_engines() if pmu.is_xe else self._i915_engines())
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
        self.read_at = time.monotonic_ns()
        return {
            name: (_count(busy), time.monotonic_ns() if total is None else _count(total))
            for name, (busy, total) in self._engines.items()
        }

    def _i915_engines(self) -> Iterator[tuple[str, _Engine]]:
        for event in sorted(self._pmu.path.glob("events/*-busy")):
            yield event.name.removesuffix("-busy"), _Engine(self._open(event.name), None)

    def _xe_engines(self) -> Iterator[tuple[str, _Engine]]:
        # Older firmware does not count.
        if not (self._pmu.path / "events" / _XE_ACTIVE).exists():
            return
        gts = sorted(int(gt.name[2:]) for gt in self._pmu.device.glob("tile*/gt[0-9]*"))
        names = set()
        # sysfs does not list the instances. The driver refuses those that it does not have.
        for gt, (number, kind), instance in itertools.product(
            gts, enumerate(_XE_CLASSES), range(_XE_MOST_INSTANCES)
        ):
            place = {"gt": gt, "engine_class": number, "engine_instance": instance}
            try:
                engine = _Engine(self._open(_XE_ACTIVE, **place), self._open(_XE_TOTAL, **place))
            except FileNotFoundError:
                continue
            name = f"{kind}{instance}"
            yield f"{name} (gt{gt})" if name in names else name, engine
            names.add(name)

    def _open(self, event: str, **fields: int) -> int:
        path = self._pmu.path
        for term in (path / "events" / event).read_text().strip().split(","):
            name, _, value = term.partition("=")
            fields[name] = int(value, 0)
        config = sum(value << _lowest_bit(path, name) for name, value in fields.items())
        cpu = int(re.split("[,-]", gpus.attribute(path / "cpumask") or "0")[0])
        fd = syscalls.perf_event_open(self._pmu.event_type, pid=-1, cpu=cpu, config=config)
        self._opened.callback(os.close, fd)
        return fd


def _pmus() -> Iterator[_Pmu]:
    directory = gpus.SYSFS / "bus/event_source/devices"
    for gpu in gpus.all_gpus():
        address = gpu.device.replace(":", "_")
        # An integrated GPU's has no address in its name.
        names = [f"i915_{address}", f"xe_{address}", *(["i915"] if _is_integrated(gpu) else [])]
        for name in names:
            if gpu.card and (event_type := gpus.attribute(directory / name / "type")):
                yield _Pmu(directory / name, int(event_type), gpu, gpus.device_of(gpu.card))
                break


def _is_integrated(gpu: gpus.Gpu) -> bool:
    # A discrete GPU is always behind a bridge of its own.
    return gpu.driver == "i915" and gpu.device.startswith("0000:00:")


def _why_not_now(pmu: _Pmu) -> str | None:
    if not pmu.is_xe:
        return None
    if not gpus.why_not_awake(pmu.device) and not autosuspend.pace_of(pmu.device).take_turn("pmu"):
        return "the GPU is idle, and they would keep it awake"
    return gpus.why_not_awake(pmu.device)


def _let_rest(pmu: _Pmu) -> None:
    if pmu.is_xe:
        autosuspend.pace_of(pmu.device).touched("pmu", was_busy=False)


def _lowest_bit(pmu: Path, field: str) -> int:
    if field == "config":
        return 0
    match = re.fullmatch(r"config:(\d+)(?:-\d+)?", gpus.attribute(pmu / "format" / field) or "")
    if not match:
        raise ValueError(f"the form of their field {field} is not known")
    return int(match[1])


def _count(fd: int) -> int:
    count: int = _COUNT.unpack(os.read(fd, _COUNT.size))[0]
    return count


def _in_words(error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "permission denied"
    if isinstance(error, OSError):
        return f"they cannot be read ({error.strerror})"
    return "they have stopped" if isinstance(error, struct.error) else str(error)
