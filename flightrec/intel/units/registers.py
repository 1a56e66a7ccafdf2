"""Lists a GPU's INSTDONE registers. Offsets are the kernel's, as some of genxml's are wrong."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import FlightrecError
from ...linux.files import attribute, matching
from ..definitions import Definitions
from ..instdone import unit_bits
from .device import Device

_KINDS = {
    "rcs": "render",
    "bcs": "blitter",
    "vcs": "video",
    "vecs": "video enhancement",
    "ccs": "compute",
}
# These offsets are from an engine's MMIO base.
_RING_TAIL, _INSTDONE = 0x30, 0x6C
# In the render engine, each slice or subslice has its own copy of these behind the one offset.
_STEERED = {
    "SC_INSTDONE": 0x7100,
    "SC_INSTDONE_EXTRA": 0x7104,
    "SC_INSTDONE_EXTRA2": 0x7108,
    "GEOM_SVGUNIT_INSTDONE": 0x666C,
    "SAMPLER_INSTDONE": 0xE160,
    "ROW_INSTDONE": 0xE164,
}
_FIRST_GENERATION = {
    "SC_INSTDONE_EXTRA": 120,
    "SC_INSTDONE_EXTRA2": 120,
    "GEOM_SVGUNIT_INSTDONE": 125,
}


class Register(NamedTuple):
    engine: str
    name: str
    offset: int
    # The name of each bit's unit.
    units: dict[int, str]

    @property
    def is_steered(self) -> bool:
        return self.name in _STEERED

    @property
    def title(self) -> str:
        return f"{self.engine} {self.name}"


class Plan(NamedTuple):
    registers: list[Register]
    # The offset of a register that is never all ones, as an idle INSTDONE can be.
    ring_tail: int
    # Sentences on what is left out.
    notes: list[str]


def plan(device: Device, definitions: Definitions) -> Plan:
    bases = _i915_engines(device) if device.driver == "i915" else _xe_engines(device)
    present = [r for engine in bases for r in _of_engine(engine, bases[engine], definitions)]
    if not (named := [register for register in present if register.units]):
        raise FlightrecError(
            f"{device.driver} lists no engine of {device.path.name} whose units have known names",
            "Check that the driver has started. xe also needs a GPU with a render engine.",
        )
    notes = []
    if any(register.is_steered for register in named):
        notes.append("Registers marked * show one slice or subslice: whichever the driver chose.")
    if unnamed := [register.title for register in present if not register.units]:
        notes.append(f"Left out, as genxml does not name their bits: {', '.join(unnamed)}.")
    if device.driver == "xe":
        notes.append("Video and compute engines are left out: xe does not say which are fused off.")
    return Plan(named, bases[named[0].engine] + _RING_TAIL, notes)


def _of_engine(engine: str, base: int, definitions: Definitions) -> Iterator[Register]:
    kind = _KINDS[engine.rstrip("0123456789")]
    offsets = {"INSTDONE": base + _INSTDONE} | (_STEERED if kind == "render" else {})
    for name, offset in offsets.items():
        if definitions.generation >= _FIRST_GENERATION.get(name, 0):
            yield Register(engine, name, offset, unit_bits(definitions, kind, name))


def _i915_engines(device: Device) -> dict[str, int]:
    """Reads each engine's MMIO base. Its name does not tell, as fused-off engines leave no gap."""
    return {
        path.name: int(base, 16)
        for prefix in _KINDS
        for path in matching(device.path, f"drm/card*/engine/{prefix}[0-9]")
        if re.fullmatch("0x[0-9a-f]+000", base := attribute(path / "mmio_base") or "")
    }


def _xe_engines(device: Device) -> dict[str, int]:
    """Returns rcs0's and bcs0's bases. xe lists only classes, but these are never fused off."""
    classes = {path.name for path in matching(device.path, "tile0/gt0/engines/*")}
    if "rcs" not in classes:
        return {}
    return {"rcs0": 0x2000} | ({"bcs0": 0x22000} if "bcs" in classes else {})
