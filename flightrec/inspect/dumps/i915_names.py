"""Gives one name to each engine, register and buffer that i915 has spelled in several ways."""

import re

# In the order of the bits in an ecode's mask of classes.
KINDS = ("render", "blitter", "video", "video enhancement", "compute", "other")

_KIND_OF_ENGINE = dict(zip(("rcs", "bcs", "vcs", "vecs", "ccs"), KINDS, strict=False))
_MODERN_NAMES = {
    "render": "rcs0",
    "blt": "bcs0",
    "bsd": "vcs0",
    "bsd2": "vcs1",
    "vebox": "vecs0",
    **{name: f"{name}0" for name in _KIND_OF_ENGINE},
}
_ENGINES = {"blitter": "blt", "gen6 bsd": "bsd", "video (bsd)": "bsd", "video enhancement": "vebox"}
_BUFFERS = {
    "gtt_offset": "batch",
    "ringbuffer": "ring",
    "HW Context": "HW context",
    "WA ctx batch buffer": "WA context",
}
_REGISTERS = {
    "DMA_FADD": "FADDR",
    "ERROR_GEN6": "ERROR",
    "INSTDONE1": "SC_INSTDONE",
    "INSTDONE_GEOM_SVG": "GEOM_SVGUNIT_INSTDONE",
    "seqno": "SEQNO",
}
_GUC_SPELLING = re.compile(
    r"(?:GEN\d+_|XEHPG_|RING_)?(?P<name>.+?)"
    r"(?:_LDW|_LOW32|(?<=TLB_DATA)0|(?P<upper>_UDW|_UP32|(?<=TLB_DATA)1))?(?P<unit>\[.*)?"
)


def engine_name(written: str) -> str:
    name = written.lower().removesuffix(" ring")
    return _ENGINES.get(name, name)


def modern_name(name: str) -> str:
    """Returns an engine's name in today's i915. Around Linux 4.15, one dump has both names."""
    return _MODERN_NAMES.get(name, name)


def engine_kind(name: str) -> str:
    return _KIND_OF_ENGINE.get(modern_name(name).rstrip("0123456789'"), "other")


def buffer_name(written: str) -> str:
    return _BUFFERS.get(written, written)


def register_name(written: str) -> tuple[str, int]:
    """Returns a register's usual name and its value's shift, as GuC lists addresses in halves."""
    parts = _GUC_SPELLING.fullmatch(written)
    assert parts, "any name matches"
    name = _REGISTERS.get(parts["name"], parts["name"])
    return name + (parts["unit"] or ""), 32 if parts["upper"] else 0
