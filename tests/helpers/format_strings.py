"""The format strings in Debian's kernel modules, which say what a driver can log."""

import lzma
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from .intel.other_mesas import unpacked
from .vm import images
from .vm.kernels import KERNELS

# Linux 6.1, 6.12 and the newest, as on x86.
_ARM_PACKAGES = {
    "bookworm": r"linux-image-6\.1\.0-\d+-arm64",
    "trixie": r"linux-image-6\.12\.\d+\+deb13-arm64",
    "trixie-backports": r"linux-modules-[\d.]+\+deb13-arm64",
}

_SECTION = re.compile(r"\] (\.rodata\S*) +PROGBITS +\w+ (\w+) (\w+)")
# An instruction takes a string's address, or calls a function. arm64's first of two is enough.
_RELOCATION = re.compile(
    r"^\w+ +\w+ R_(?:X86_64_(?:32S|PLT32)|AARCH64_(?:ADR_PREL_PG_HI21|CALL26|JUMP26))"
    r" +\w+ (\S+) ([-+] \w+)$",
    re.MULTILINE,
)
_COMPLAINS = re.compile(r"_dev_(err|warn|crit|alert|emerg)|__drm_err|__warn_printk")
_PRINTS = re.compile(r"_dev_\w+|_+drm_\w*(dbg|err)|\w*printk|drm_\w*print\w*|\w*printf|__dyn\w+")
_LEVEL = re.compile(r"\x01(.)")
# These say their level themselves: DRM's errors, and drm_WARN().
_COMPLAINT = re.compile(r"\*ERROR\*|\[dpu error\]|^%s %s: \[drm\] (?!drm_WARN_ON)|^\x01[0-4]")
_CONVERSION = re.compile(r"%[-+ #0-9.*]*(?:hh?|ll?|[Lzt])?(p[A-Za-z0-9]*|.)", re.DOTALL)
_SHAPES = {"%": "%", "c": ".", "d": r" *-?\d+", "i": r" *-?\d+", "u": r" *\d+"}
_SHAPES |= dict.fromkeys("xX", r" *(0x)?[0-9a-fA-F]+")


def x86_modules():
    """Gives the files of each module under drivers/gpu/drm, by its name."""
    kernels = [KERNELS[name] for name in ("6.1", "6.12", "newest")]
    for kernel in kernels:
        kernel.build()
    return _by_name(
        k.image.root / f"lib/modules/{k.release}/kernel/drivers/gpu/drm" for k in kernels
    )


def arm_modules():
    directories = []
    for suite, package in _ARM_PACKAGES.items():
        parent = images.CACHE / f"drm-modules-{suite}-arm64"
        with images.locked(parent):
            if not (directory := parent / "drm").exists():
                with unpacked(suite, package, parent, "arm64") as scratch:
                    next(scratch.glob("**/kernel/drivers/gpu/drm")).rename(directory)
        directories.append(directory)
    return _by_name(directories)


def _by_name(directories):
    found = {}
    for directory in directories:
        for file in directory.rglob("*.ko*"):
            found.setdefault(file.name.partition(".")[0].replace("-", "_"), []).append(file)
    return found


def _read(module, *options):
    """Gives a module's bytes, and what readelf says of them."""
    data = module.read_bytes()
    data = lzma.decompress(data) if module.suffix == ".xz" else data
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return data, subprocess.check_output(["readelf", "-W", *options, file.name], text=True)


def functions_in(module):
    return set(re.findall(r" FUNC +\w+ +\w+ +\d+ (\w+)", _read(module, "--syms")[1]))


@cache
def formats_in(module):
    """Says of each format's first line whether it is logged as a warning or worse.

    Unless the format says so, that is a guess: the level of the first printing function to be
    called after its address is taken.
    """
    data, listing = _read(module, "--sections", "--relocs")
    starts, found = {}, {}
    for name, start, size in _SECTION.findall(listing):
        starts[name] = int(start, 16)
        strings = data[starts[name] :][: int(size, 16)].decode("latin-1").split("\0")
        found |= {s: bool(_COMPLAINT.search(s)) for s in strings if " " in s and s.isascii()}
    waiting = []
    for symbol, addend in _RELOCATION.findall(listing):
        if symbol in starts:
            at = starts[symbol] + int(addend.replace(" ", ""), 16)
            waiting.append(data[at : data.index(0, at)].decode("latin-1"))
        elif waiting and _PRINTS.fullmatch(symbol):
            if _COMPLAINS.fullmatch(symbol):
                found |= {text: True for text in waiting[-3:] if text in found and "\n" in text}
            waiting.clear()
    return {(_LEVEL.sub("", text).partition("\n")[0], is_bad) for text, is_bad in found.items()}


def words_of(format_):
    return re.findall("[A-Za-z]{2,}", _CONVERSION.sub(" ", format_))


def as_pattern(format_):
    """Gives a regular expression for every line that the format can print."""
    parts = _CONVERSION.split(format_)
    return "".join(_SHAPES.get(p, ".*") if at % 2 else re.escape(p) for at, p in enumerate(parts))


def printed(format_, string):
    """Prints the format with made-up numbers, and that for every string."""
    values = {"%": "%", "c": "A", "s": string, "x": "0000000a", "X": "0000000A"}
    return _CONVERSION.sub(lambda conversion: values.get(conversion[1], "1"), format_)
