"""Finds the GPU crash dumps that the kernel offers, without reading from them."""

from dataclasses import dataclass
from pathlib import Path

from ..model.system import Gpu
from . import gpus
from .files import matching

DEVCOREDUMP, ERROR_STATE = "devcoredump", "i915-error-state"
# What i915's file holds while there is no dump.
NO_ERROR_STATE = b"No error state collected"


@dataclass(frozen=True)
class CrashDump:
    type: str
    # Reading gives the dump, and any write frees it.
    path: Path
    gpu: Gpu


def devcoredump(name: str) -> CrashDump | None:
    """Finds a devcoredump by name, unless it is gone or is another kind of device's."""
    directory = gpus.SYSFS / "class/devcoredump" / name
    gpu = gpus.gpu_at(directory / "failing_device")
    return CrashDump(DEVCOREDUMP, directory / "data", gpu) if gpu else None


def candidates() -> list[CrashDump]:
    """Lists every devcoredump of a GPU, and every error state, which may turn out to be empty."""
    found = [devcoredump(path.name) for path in matching(gpus.SYSFS, "class/devcoredump/devcd*")]
    for card in gpus.cards():
        if (card / "error").exists() and (gpu := gpus.gpu_at(card)):
            found.append(CrashDump(ERROR_STATE, card / "error", gpu))
    return [dump for dump in found if dump]


def is_held(device: str | None) -> bool:
    """Says whether the kernel has a devcoredump of that GPU, and so would make no other."""
    return any(d.type == DEVCOREDUMP and device in (None, d.gpu.device) for d in candidates())
