"""Reads each DRM client's engine time and memory, from /proc/PID/fdinfo.

The keys are those of the kernel's Documentation/gpu/drm-usage-stats.rst.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Final, Literal, NamedTuple

from .. import drivers
from ..drivers.common.driver import Fdinfo
from ..linux import autosuspend, drm_files, gpus, processes, timed_reads
from ..linux.drm_files import DrmFile
from ..model.evidence import Client, EngineUse, Evidence, Subject
from ..model.system import Gpu
from ..units import KIB, MIB, counted

# They open a device for a compositor, or keep or carry its descriptor.
_BROKERS = frozenset(
    "dbus-broker dbus-daemon elogind elogind-daemon seatd systemd systemd-logind".split()
)
_MOST_STUCK_READERS = 64

_ENGINE_KEY = re.compile(r"(engine-capacity|engine|total-cycles|cycles)-(.+)")
_ENGINE_FIELDS: dict[str, Literal["capacity", "ns", "total_cycles", "cycles"]] = {
    "engine-capacity": "capacity",
    "engine": "ns",
    "total-cycles": "total_cycles",
    "cycles": "cycles",
}
_MEMORY_KEY = re.compile(r"(total|shared|resident|purgeable|active|memory)-(.+)")
_AMOUNT = re.compile(r"(-?[0-9]{1,20})\s*(ns|KiB|MiB|)")
_BYTES_IN = {"": 1, "KiB": KIB, "MiB": MIB}
_WORK_COUNTERS: Final = ("ns", "cycles")

# What the last scan found on each device.
_latest: dict[Path, list[Client]] = {}


class ClientLoad(NamedTuple):
    process: str
    pid: int
    device: str
    engine: str
    busy: float


def clients(subject: Subject) -> Evidence:
    found, missing = scan(resetting=subject.unsafe_devices)
    return Evidence(clients=found, missing=missing)


def scan(*, resetting: Collection[str] = ()) -> tuple[list[Client], list[str]]:
    """Gives the clients, and a sentence on each group that was left unread.

    While an idle GPU is given time to fall asleep, its clients are those of the scan before.
    """
    global _latest
    survey = drm_files.survey()
    found: dict[Path, list[Client]] = {}
    missing: list[str] = []
    open_now = {file.fdinfo for files in survey.files.values() for file in files}
    for device, files in sorted(survey.files.items()):
        if gpu := gpus.gpu_at(device):
            reading = _Reading(gpu, device, gpu.device in resetting)
            # A reader stays stuck when its client has gone, and then could be any GPU's.
            stuck = survey.stuck - (open_now - {file.fdinfo for file in files})
            found[device] = reading.clients(files, stuck, _latest.get(device, []))
            if drivers.named(gpu.driver).fdinfo != Fdinfo.EMPTY:
                missing += dict.fromkeys(reading.missing)
    if survey.refused:
        missing.append(f"fdinfo of {counted(survey.refused, 'process')}: permission denied")
    _latest = found
    return [client for of_device in found.values() for client in of_device], missing


def loads(before: list[Client], after: list[Client], elapsed_ns: int) -> list[ClientLoad]:
    """Gives the share of each engine that each process used, over its clients in both scans."""
    earlier = {_identity(client): client["engines"] for client in before}
    shares: dict[tuple[str, int, str, str], float] = defaultdict(float)
    for client in after:
        if (engines := earlier.get(_identity(client))) is None:
            continue
        for name, engine in client["engines"].items():
            if (share := _share(engines.get(name), engine, elapsed_ns)) is not None:
                shares[client["process"], client["pid"], client["device"], name] += share
    return [ClientLoad(*whose, min(share, 1.0)) for whose, share in shares.items()]


class _Reading:
    """Reads one GPU's clients, for one scan."""

    def __init__(self, gpu: Gpu, device: Path, may_be_resetting: bool) -> None:
        self._gpu, self._device, self._may_be_resetting = gpu, device, may_be_resetting
        self._touches_gpu = drivers.named(gpu.driver).fdinfo != Fdinfo.HARMLESS
        self.missing: list[str] = []

    def clients(self, files: list[DrmFile], stuck: set[str], earlier: list[Client]) -> list[Client]:
        pace = autosuspend.pace_of(self._device)
        if not self._is_readable():
            return []
        if self._touches_gpu and not pace.take_turn():
            pids = {file.pid for file in files}
            return [client for client in earlier if client["pid"] in pids]
        found = _clients_in(self._texts(files, stuck), self._gpu.device)
        # It takes two readings to tell that a GPU is idle.
        was_busy = _carry_on(earlier, found) or (bool(found) and not earlier)
        if self._touches_gpu:
            pace.touched(was_busy=was_busy)
        return found

    def _texts(self, files: list[DrmFile], stuck: set[str]) -> dict[DrmFile, str]:
        by_path = {file.fdinfo: file for file in sorted(files)}
        for path in sorted(stuck & by_path.keys()):
            self._miss_file(by_path[path], "an earlier read has still not returned")
        # One reader is enough, until it sticks. Then no file may wait behind another.
        first = self._read([[path for path in by_path if path not in stuck]], len(stuck))
        second = self._read([[path] for path in first.untried], len(stuck))
        for path in first.stuck + second.stuck:
            self._miss_file(by_path[path], f"no answer within {timed_reads.PATIENCE_SECONDS:g} s")
        return {
            by_path[p]: text for p, text in (first.texts | second.texts).items() if p in by_path
        }

    def _read(self, batches: list[list[str]], stuck: int) -> timed_reads.Outcome:
        outcome = timed_reads.Outcome()
        left = list(filter(None, batches))
        while left and self._is_readable():
            room = _MOST_STUCK_READERS - stuck - len(outcome.stuck)
            # With less room, each further wait would be for fewer files.
            if room <= _MOST_STUCK_READERS // 2:
                self._miss_all("too many reads have not returned")
                break
            try:
                part = timed_reads.read(left[:room])
            except OSError as error:
                self._miss_all(f"no reader could be started ({error.strerror})")
                break
            outcome.texts |= part.texts
            outcome.stuck += part.stuck
            outcome.untried += part.untried
            del left[:room]
        return outcome

    def _is_readable(self) -> bool:
        if not self._touches_gpu:
            return True
        why = gpus.why_not_awake(self._device)
        if not why and self._may_be_resetting:
            why = "the GPU may be resetting"
        if why:
            self._miss_all(why)
        return not why

    def _miss_all(self, why: str) -> None:
        self.missing.append(f"fdinfo of {self._gpu.card}'s clients: {why}")

    def _miss_file(self, file: DrmFile, why: str) -> None:
        process = processes.name(file.pid) or "a process"
        self.missing.append(f"fdinfo of {process}, pid {file.pid}, on {self._gpu.card}: {why}")


def _clients_in(texts: dict[DrmFile, str], device: str) -> list[Client]:
    holders: dict[Hashable, dict[int, Client]] = defaultdict(dict)
    for file, text in texts.items():
        process = processes.name(file.pid)
        if process is not None and (client := _parse(text, process, file.pid, device)):
            holders[_identity(client)][file.pid] = client
    return sorted(map(_user, holders.values()), key=lambda client: client["pid"])


def _identity(client: Client) -> Hashable:
    number = client["client_id"]
    return client["device"], number, client["pid"] if number is None else None


def _user(holders: dict[int, Client]) -> Client:
    """Picks the holder least likely to have the descriptor only by brokering or inheritance."""
    users = [pid for pid in holders if pid != 1 and holders[pid]["process"] not in _BROKERS]
    if len(users) > 1:
        eldest = [pid for pid in users if int(processes.status(pid, "PPid") or 0) not in users]
        users = eldest or users
    return holders[min(users) if users else max(holders)]


def _parse(text: str, process: str, pid: int, device: str) -> Client | None:
    pairs = (line.partition(":") for line in text.split("\n") if line.startswith("drm-"))
    values = {key.removeprefix("drm-"): value.strip() for key, _, value in pairs}
    if "driver" not in values:
        return None
    engines: dict[str, EngineUse] = {}
    memory: dict[str, dict[str, int]] = {}
    for key, value in values.items():
        if not (amount := _AMOUNT.fullmatch(value)):
            continue
        # amdgpu prints its times with a sign.
        number, unit = max(int(amount[1]), 0), amount[2]
        if match := _ENGINE_KEY.fullmatch(key):
            blank = EngineUse(ns=None, cycles=None, total_cycles=None, capacity=1)
            engine = engines.setdefault(match[2], blank)
            engine[_ENGINE_FIELDS[match[1]]] = number
            engine["capacity"] = engine["capacity"] or 1
        elif (match := _MEMORY_KEY.fullmatch(key)) and unit in _BYTES_IN:
            region, size = memory.setdefault(match[2], {}), number * _BYTES_IN[unit]
            if match[1] == "memory":
                # The old name, which is rounded to KiB.
                region.setdefault("resident", size)
            else:
                region[match[1]] = size
    client_id = _AMOUNT.fullmatch(values.get("client-id", ""))
    return {
        "process": process,
        "pid": pid,
        "device": device,
        "driver": values["driver"],
        "client_id": int(client_id[1]) if client_id else None,
        "client_name": values.get("client-name"),
        "engines": engines,
        "memory": memory,
    }


def _carry_on(earlier: list[Client], found: list[Client]) -> bool:
    """Holds a counter that stepped back at its old value until it catches up, as the kernel's
    documentation asks. Says whether any went forward."""
    known = {_identity(client): client["engines"] for client in earlier}
    has_advanced = False
    for client in found:
        for name, old in known.get(_identity(client), {}).items():
            new = client["engines"].get(name, old)
            for counter in _WORK_COUNTERS:
                if (before := old[counter]) is not None and (now := new[counter]) is not None:
                    has_advanced |= now > before
                    new[counter] = max(now, before)
    return has_advanced


def _share(old: EngineUse | None, new: EngineUse, elapsed_ns: int) -> float | None:
    if new["ns"] is not None and elapsed_ns > 0:
        # amdgpu leaves out an engine until it has been used.
        work, span = new["ns"] - ((old and old["ns"]) or 0), elapsed_ns
    else:
        match old, new:
            case (
                {"cycles": int(cycles), "total_cycles": int(total)},
                {"cycles": int(later_cycles), "total_cycles": int(later_total)},
            ):
                work, span = later_cycles - cycles, later_total - total
            case _:
                return None
    if work <= 0:
        return 0.0
    # The GPU's clock can start again after a reset or a sleep.
    return work / span / new["capacity"] if span > 0 else None
