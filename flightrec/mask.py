"""Says which categories of DRM debug message to record. The bits are drm.debug's."""

import re

from .errors import FlightrecError

CATEGORIES = ("core", "driver", "kms", "prime", "atomic", "vbl", "state", "lease", "dp", "drmres")
# It has `state` for amdgpu's messages about each flip.
DEFAULT = 0x15E
ALL = (1 << len(CATEGORIES)) - 1
# Every category, and the blind spots too. The extra bit is flightrec's, not the kernel's.
FULL = ALL | 1 << 31
FULL_SECONDS = 600
PRESETS = {
    "default": DEFAULT,
    "all": ALL,
    "none": 0,
    "full": FULL,
    # What these projects ask their reporters for.
    "intel": 0xE,
    "hyprland": 0x19F,
    "chromeos": 0x106,
    "chromeos-debug": 0x1DE,
}

_NAMES = {name: 1 << bit for bit, name in enumerate(CATEGORIES)} | PRESETS


def parse_mask(text: str) -> int:
    mask = 0
    for word in re.split(r"\s*[,|+\s]\s*", text.strip().lower()):
        if word in _NAMES:
            mask |= _NAMES[word]
        elif re.fullmatch(r"0x[0-9a-f]{1,8}|0|[1-9][0-9]{0,8}", word) and int(word, 0) <= ALL:
            mask |= int(word, 0)
        else:
            raise FlightrecError(
                f"{word!r} is not a mask",
                f"Give a number up to {ALL:#x}, categories joined by commas "
                f"({', '.join(CATEGORIES)}) or a preset ({', '.join(PRESETS)}).",
            )
    return mask


def for_kernel(mask: int) -> int:
    """Gives what to write to drm.debug or drm.trace.

    There `state` also has the whole atomic state of each blocking commit dumped to the kernel log,
    so it is left out if it came with the default.
    """
    has_it_on_purpose = mask in (ALL, PRESETS["chromeos-debug"]) or mask & DEFAULT != DEFAULT
    return mask if has_it_on_purpose else mask & ~_NAMES["state"]


def categories_in(mask: int) -> list[str]:
    return [name for bit, name in enumerate(CATEGORIES) if mask >> bit & 1]


def describe_mask(mask: int) -> str:
    if mask == FULL:
        return f"full ({ALL:#x} and the drivers' own debug messages, through the kernel log)"
    return f"{mask:#x} ({', '.join(categories_in(mask)) or 'nothing'})"
