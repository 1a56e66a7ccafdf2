"""Describes this machine."""

import os
import platform
from pathlib import Path

from .. import drivers
from ..linux import gpus
from ..linux.files import attribute, matching
from ..model.system import Board, Gpu, System
from . import identifiers, module_options

# By bit; see Documentation/admin-guide/tainted-kernels.rst.
_TAINTS = "PFSRMBUDAWCIOELKXTNJ"


def describe() -> System:
    uname = os.uname()
    return System(
        kernel=f"{uname.release} {uname.version} {uname.machine}",
        taint=_taint(),
        machine=_machine(),
        bios=_dmi("bios_vendor", "bios_version", "bios_date"),
        module_options=module_options.options(),
        distribution=_distribution(),
        host_name=uname.nodename,
        identifiers=identifiers.known(),
        command_line=attribute(Path("/proc/cmdline")),
        drm_debug=attribute(gpus.DEBUG_PARAMETER),
        gpus=gpus.all_gpus(),
        boards=[board for gpu in gpus.all_gpus() if (board := _board(gpu))],
        # Reading `status` gives what was last detected, and probes nothing.
        connectors={
            status.parent.name: _connector(status.parent)
            for status in matching(gpus.SYSFS, "class/drm/card*-*/status")
        },
    )


def identity() -> System:
    """Describes only what redaction must hide of this machine."""
    return System(host_name=os.uname().nodename, identifiers=identifiers.known())


def _board(gpu: Gpu) -> Board | None:
    """Reads what the kernel noted when it found the card."""
    device, vbios = gpus.device_of(gpu.card or ""), drivers.named(gpu.driver).vbios
    vendor, model, revision = (
        (attribute(device / name) or "").removeprefix("0x")
        for name in ("subsystem_vendor", "subsystem_device", "revision")
    )
    version = attribute(device / vbios) if vbios else None
    return Board(gpu.device, f"{vendor}:{model}", revision or None, version) if vendor else None


def _connector(path: Path) -> str | None:
    status = attribute(path / "status")
    if status != "connected":
        return status
    return f"connected, {attribute(path / 'enabled')}, DPMS {attribute(path / 'dpms')}"


def taint_bits() -> int:
    return int(attribute(Path("/proc/sys/kernel/tainted")) or 0)


def _taint() -> str:
    """Gives the kernel's taint as an oops does, with the modules that are to blame."""
    bits = taint_bits()
    letters = "".join(letter for bit, letter in enumerate(_TAINTS) if bits >> bit & 1)
    marks = ((path.parent.name, attribute(path)) for path in matching(gpus.SYSFS, "module/*/taint"))
    culprits = " ".join(f"{name}({mark})" for name, mark in marks if mark)
    return f"{letters} ({bits:#x}) {culprits}".strip() if bits else ""


def _dmi(*names: str) -> str | None:
    values = (attribute(gpus.SYSFS / "class/dmi/id" / name) for name in names)
    return " ".join(dict.fromkeys(filter(None, values))) or None


def _machine() -> str | None:
    if product := _dmi("sys_vendor", "product_name", "product_version"):
        board = _dmi("board_vendor", "board_name")
        return f"{product}, board {board}" if board else product
    return (attribute(gpus.SYSFS / "firmware/devicetree/base/model") or "").rstrip("\0") or None


def _distribution() -> str | None:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return None
