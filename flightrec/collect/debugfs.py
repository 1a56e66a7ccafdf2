"""Decides which files of the GPUs' drivers may be read, and when.

Reading the wrong file in debugfs resets the GPU, so drivers/ spells out every name and no directory
is searched. docs/reference/debugfs.md gives the reasons for each, and for those that are absent.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from .. import drivers
from ..drivers.common.driver import ANY_KERNEL, DebugFile, Needs
from ..linux import gpus
from ..linux.files import attribute
from ..model.evidence import Subject
from ..model.incident import Kind
from ..model.system import Gpu
from . import monitors
from .reads import Read

ROOT = Path("/")

_OF_ANY_DRIVER = (
    DebugFile("clients", "clients", kernels=ANY_KERNEL),
    # DRM prints this under its own locks, and touches no hardware.
    DebugFile("state", "state", Needs.SAFE_STATE_HOOKS, kernels=ANY_KERNEL),
)
_INTEL_INTEGRATED_ADDRESS = "0000:00:02.0"


def with_monitors(subject: Subject) -> tuple[list[Read], list[str]]:
    allowed, passed_over = reads(resetting=subject.unsafe_devices)
    return [*monitors.reads(), *allowed], passed_over


def of_display(subject: Subject) -> tuple[list[Read], list[str]]:
    """Chooses only the monitors and DRM's own files, for a read that nobody has asked for."""
    allowed, _ = reads(resetting=subject.unsafe_devices)
    names = {file.name for file in _OF_ANY_DRIVER}
    return [*monitors.reads(), *(read for read in allowed if read.path.name in names)], []


def has_live_files(subject: Subject) -> bool:
    files = (file for gpu in gpus.all_gpus() for file in drivers.named(gpu.driver).debugfs)
    return subject.kind in (Kind.DISPLAY, Kind.REQUESTED) and any(f.form == "live" for f in files)


def live_files(subject: Subject) -> tuple[list[Read], list[str]]:
    allowed, passed_over = reads(resetting=subject.unsafe_devices, live=True)
    return [read for read in allowed if read.form == "live"], passed_over


def reads(*, resetting: Collection[str] = (), live: bool = False) -> tuple[list[Read], list[str]]:
    """Gives the files that may be read now, and a sentence on each group that is passed over.

    `resetting` are the devices that may be in a reset or dead. A GPU can fall asleep at any time,
    so the answer is for immediate use.
    """
    cards = {gpu.card: gpu for gpu in gpus.all_gpus() if gpu.card}
    dri = gpus.SYSFS / "kernel/debug/dri"
    allowed: list[Read] = []
    passed_over: list[str] = []
    closed = _why_closed(dri) if cards else None
    if closed:
        passed_over.append(f"debugfs: {closed}")
    for card, gpu in cards.items():
        device = gpus.device_of(card)
        directory = dri / card.removeprefix("card")
        files = (*_OF_ANY_DRIVER, *drivers.named(gpu.driver).debugfs)
        files = tuple(file for file in files if (file.form == "live") == live)
        for entry in (entry for entry in files if not os.path.isfile(directory / entry.name)):
            paths = filter(os.path.isfile, (device / name for name in entry.in_sysfs))
            allowed += (Read(f"{card} {entry.title}", path) for path in paths)
        if closed:
            continue
        if not os.path.isdir(directory):
            passed_over.append(f"{card}'s debugfs files: there are none")
            continue
        obstacles = _obstacles(gpu, device, gpu.device in resetting)
        withheld: dict[str, list[str]] = defaultdict(list)
        for entry in files:
            unmet = (why for need, why in obstacles.items() if need in entry.needs)
            obstacle = _kernel_refusal(entry) or next(unmet, None)
            for read, mode in _existing(entry, card, directory):
                if not (why := obstacle or _lockdown_refusal(mode)):
                    allowed.append(read)
                elif entry.title not in withheld[why]:
                    withheld[why].append(entry.title)
        passed_over += [f"{card}'s {_in_prose(names)}: {why}" for why, names in withheld.items()]
    for driver in drivers.known().values():
        others = (
            Read(title, ROOT / path.lstrip("/")) for title, path in driver.other_files.items()
        )
        allowed += (read for read in others if os.path.isfile(read.path))
    return allowed, passed_over


def _why_closed(dri: Path) -> str | None:
    try:
        dri.stat()
    except FileNotFoundError:
        return "it is not mounted"
    except OSError as error:
        return f"it cannot be entered ({error.strerror})"
    return None


def _existing(entry: DebugFile, card: str, directory: Path) -> Iterator[tuple[Read, int]]:
    """Yields each file that `entry` stands for, with its mode."""
    for place in entry.directories:
        path = directory / place / entry.name
        try:
            # No vetted file is a link, and a link could lead to any other.
            mode = path.lstat().st_mode
        except OSError:
            continue
        if stat.S_ISREG(mode):
            title = " ".join(filter(None, (card, place.partition("/")[0], entry.title)))
            yield Read(title, path, entry.form), stat.S_IMODE(mode)


def _obstacles(gpu: Gpu, device: Path, may_be_resetting: bool) -> dict[Needs, str]:
    """Gives the needs that are not met and why, the lasting reasons first."""
    obstacles = {}
    if not drivers.named(gpu.driver).has_safe_state_hooks:
        obstacles[Needs.SAFE_STATE_HOOKS] = f"not known to be safe to read with {gpu.driver}"
    if gpu.device != _INTEL_INTEGRATED_ADDRESS:
        obstacles[Needs.INTEGRATED] = "not known to be safe to read on a discrete GPU"
    if not _has_steady_display(gpu, device):
        obstacles[Needs.STEADY_DISPLAY] = "not known to be safe to read on this display hardware"
    if why := gpus.why_not_awake(device):
        obstacles[Needs.AWAKE] = obstacles[Needs.KEPT_AWAKE] = why
    elif attribute(device / "power/control") != "on":
        obstacles[Needs.KEPT_AWAKE] = "the GPU could fall asleep during the read"
    if not gpus.has_lit_screen(gpu.card or ""):
        obstacles[Needs.LIT_SCREEN] = "no screen is lit, so the GPU could fall asleep"
    if may_be_resetting:
        obstacles[Needs.NO_RESET] = "the GPU may be resetting"
    return obstacles


def _has_steady_display(gpu: Gpu, device: Path) -> bool:
    if not (steady := drivers.named(gpu.driver).steady_displays):
        return False
    directory, versions = steady
    parts = (attribute(device / directory / part) for part in ("major", "minor", "revision"))
    return bool(re.match(versions, ".".join(filter(None, parts))))


def _kernel_refusal(entry: DebugFile) -> str | None:
    """Says why the running kernel's code for a file cannot be trusted, if that is so."""
    version = _kernel_version()
    if not any(kernels.includes(version) for kernels in entry.kernels):
        return "not known to be safe to read on this kernel"
    if feature := entry.unsafe_with:
        mask = attribute(gpus.SYSFS / "module" / feature.parameter) or "0"
        if not mask.isdecimal() or int(mask) & feature.bit:
            return f"a read can crash the kernel while {feature.name} is turned on"
    return None


def _lockdown_refusal(mode: int) -> str | None:
    # The kernel would refuse by itself, but it would also log the attempt.
    if mode & ~0o444:
        levels = attribute(gpus.SYSFS / "kernel/security/lockdown")
        if levels and "[none]" not in levels:
            return "the kernel is locked down"
    return None


def _kernel_version() -> tuple[int, ...]:
    # What follows the dotted numbers, as in 7.3-rc12 or 6.8.0-45, is no update's number.
    dotted = re.split(r"[^\d.]", os.uname().release)[0]
    return tuple(map(int, re.findall(r"\d+", dotted)))


def _in_prose(names: list[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
