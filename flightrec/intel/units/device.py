"""Finds the GPU to sample, and refuses an unsafe one. Nothing here touches or wakes it."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...errors import FlightrecError
from ...linux.files import attribute, matching
from ..devices import generation_name, generation_of

_FIRST_SAFE_GENERATION = 80
_FORCEWAKE = {"i915": "i915_forcewake_user", "xe": "forcewake_all"}
_USE_TOP = "`flightrec top` shows how busy each engine is, without reading registers."


@dataclass(frozen=True)
class Device:
    # In sysfs, named by its PCI address.
    path: Path
    driver: str
    generation: int
    bar: Path
    # The GPU stays awake while this is open.
    forcewake: Path


def find(sysfs: Path, name: str | None) -> Device:
    path = _choose(sysfs, name)
    generation, driver = _safe_generation(path), _driver(path)
    if _is_virtual(path):
        raise FlightrecError(
            f"{path.name} is a virtual function, which cannot see these registers",
            "Sample the physical function, on the host.",
        )
    if "[none]" not in (attribute(sysfs / "kernel/security/lockdown") or "[none]"):
        raise FlightrecError(
            "the kernel is locked down, which forbids mapping a PCI device's registers",
            f"Boot without lockdown, which Secure Boot often turns on. {_USE_TOP}",
        )
    if not (bar := path / "resource0").exists():
        raise FlightrecError(f"the kernel does not offer {bar}", _USE_TOP)
    if not os.access(bar, os.R_OK):
        raise FlightrecError("only root may read a GPU's registers", "Run this with sudo.")
    return Device(path, driver, generation, bar, _forcewake(sysfs, path, driver))


def _choose(sysfs: Path, name: str | None) -> Path:
    gpus = [
        path
        for path in matching(sysfs, "bus/pci/devices/*")
        if attribute(path / "vendor") == "0x8086"
        and (attribute(path / "class") or "").startswith("0x03")
    ]
    if not gpus:
        raise FlightrecError(f"there is no Intel GPU in {sysfs}", "Only they have INSTDONE.")
    if name is None:
        chosen = [path for path in gpus if not _is_virtual(path)] or gpus
    else:
        chosen = [path for path in gpus if name.removeprefix("/dev/dri/") in _names(path)]
    if len(chosen) != 1:
        raise FlightrecError(
            "there are several Intel GPUs" if chosen else f"{name!r} is not an Intel GPU",
            f"Give --device one of {', '.join(path.name for path in gpus)}.",
        )
    return chosen[0]


def _names(path: Path) -> list[str]:
    return [path.name, path.name.removeprefix("0000:"), *(n.name for n in matching(path, "drm/*"))]


def _is_virtual(path: Path) -> bool:
    # Only the host has this link.
    return (path / "physfn").is_symlink()


def _safe_generation(path: Path) -> int:
    pci_id = attribute(path / "device") or "0"
    if not (generation := generation_of(int(pci_id, 16))):
        raise FlightrecError(
            f"{path.name} is an unknown device ({pci_id}), which may not be safe to read",
            f"A newer flightrec may know it. {_USE_TOP}",
        )
    if generation < _FIRST_SAFE_GENERATION:
        raise FlightrecError(
            f"{path.name} is gen {generation_name(generation)}, and only gen 8 and later are "
            "sampled: on gen 7, reading a register while the driver does can hang the machine",
            _USE_TOP,
        )
    return generation


def _driver(path: Path) -> str:
    link = path / "driver"
    driver = link.readlink().name if link.is_symlink() else "no driver"
    if driver not in _FORCEWAKE:
        raise FlightrecError(
            f"{path.name} is bound to {driver}, and only i915 and xe can keep it awake",
            "Load one of them, and boot without nomodeset.",
        )
    return driver


def _forcewake(sysfs: Path, path: Path, driver: str) -> Path:
    debugfs = sysfs / "kernel/debug"
    for card in matching(path, "drm/card*"):
        file = debugfs / "dri" / card.name.removeprefix("card") / _FORCEWAKE[driver]
        if os.access(file, os.R_OK):
            return file
    raise FlightrecError(
        f"debugfs has no {_FORCEWAKE[driver]} for {path.name}, and a sleeping GPU reads as zeros",
        f"Mount it: sudo mount -t debugfs none {debugfs}",
    )
