"""Finds the GPUs, from sysfs attributes that neither touch nor wake the hardware."""

import os
import re
from contextlib import suppress
from pathlib import Path

from .. import drivers
from ..model.system import Gpu
from .files import attribute, matching

SYSFS = Path("/sys")
DEBUG_PARAMETER = Path("/sys/module/drm/parameters/debug")

_PCI_CLASS_DISPLAY = "0x03"


def cards() -> list[Path]:
    return [p for p in matching(SYSFS, "class/drm/card*") if re.fullmatch(r"card\d+", p.name)]


def card_inodes() -> dict[Path, int]:
    inodes = {}
    for card in cards():
        with suppress(OSError):
            inodes[card] = card.stat().st_ino
    return inodes


def all_gpus() -> list[Gpu]:
    return [gpu for card in cards() if (gpu := gpu_at(card))]


def gpu_at(path: Path) -> Gpu | None:
    """Finds the GPU that the device at `path` is or belongs to."""
    path = Path(os.path.realpath(path))
    for device in (path, *path.parents):
        if not device.is_relative_to(SYSFS / "devices"):
            break
        driver = _driver(device)
        card = next((card.name for card in matching(device, "drm/card*")), None)
        is_display = (attribute(device / "class") or "").startswith(_PCI_CLASS_DISPLAY)
        is_gpu_part = not card and driver and drivers.named(driver).gpu_part == driver
        if card or is_display or is_gpu_part:
            ids = [attribute(device / name) for name in ("vendor", "device")]
            pci_id = ":".join(i.removeprefix("0x") for i in ids if i) or None
            return Gpu(
                device.name, drivers.usual_name(driver) if is_gpu_part else driver, card, pci_id
            )
    return None


def device_of(node: str) -> Path:
    """Gives the directory of the device that has `node`, such as card0 or renderD128."""
    return Path(os.path.realpath(SYSFS / "class/drm" / node)).parent.parent


def has_lit_screen(card: str = "card*") -> bool:
    """A driver that has no connectors, as NVIDIA's can, is taken to light one."""
    connectors = [it.parent for it in matching(SYSFS, f"class/drm/{card}-*/dpms")]
    if not connectors:
        return card == "card*" and bool(cards())
    return any(
        attribute(it / "enabled") == "enabled" and attribute(it / "dpms") == "On"
        for it in connectors
    )


def why_not_awake(device: Path) -> str | None:
    status = attribute(device / "power/runtime_status")
    if status in ("suspended", "suspending", "resuming"):
        return "the GPU is asleep"
    if status not in ("active", "unsupported"):
        return "the GPU's power state is unknown"
    # Runtime PM does not know of a GPU that was switched off by hand or failed to power up.
    if (attribute(device / "power_state") or "").startswith(("D3", "error")):
        return "the GPU is powered off"
    return None


def _driver(device: Path) -> str | None:
    # On virtio the PCI device's driver is only the transport's.
    for link in (*matching(device, "virtio*/driver"), device / "driver"):
        with suppress(OSError):
            return link.readlink().name
    return None
