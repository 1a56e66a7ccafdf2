"""The files of GPU drivers that may be read, and when.

Reading the wrong file in debugfs resets the GPU, so every name is spelled out and no directory is
searched. docs/debugfs.md names the kernel function behind each, and says why others are absent.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import Literal

from ..linux import gpus
from .reads import Read

NVIDIA_VERSION = Path("/proc/driver/nvidia/version")


class _Needs(Flag):
    NOTHING = 0
    # The read takes a runtime PM reference, which would wake the GPU.
    AWAKE = auto()
    # It touches the GPU without such a reference, so the GPU must not fall asleep meanwhile.
    KEPT_AWAKE = auto()
    NO_RESET = auto()
    INTEGRATED = auto()
    BOUNDED_DMUB_TRACE = auto()
    HARMLESS_STATE_HOOKS = auto()


@dataclass(frozen=True)
class _Entry:
    what: str
    file: str
    needs: _Needs = _Needs.NOTHING
    form: Literal["text", "binary"] = "text"
    # Where to look for it, below the card's directory.
    directories: tuple[str, ...] = ("",)


# 6.1 has gt alone. Where xe keeps its GTs under tileN, gtN is a link to each.
_GT_FIRMWARE = ("gt/uc", "gt0/uc", "gt1/uc", "gt2/uc", "gt3/uc")
# The number counts panels across all cards.
_PANELS = ("eDP-1", "eDP-2", "eDP-3", "eDP-4")
_AWAKE_AND_NO_RESET = _Needs.AWAKE | _Needs.NO_RESET

_CORE = (_Entry("clients", "clients"), _Entry("state", "state", _Needs.HARMLESS_STATE_HOOKS))
_AMD_FIRMWARE = _Entry("firmware", "amdgpu_firmware_info")
_INTEL = (
    _Entry("display capabilities", "intel_display_caps"),
    _Entry("DMC status", "i915_dmc_info", _Needs.AWAKE),
    _Entry("PSR status", "i915_psr_status", _Needs.AWAKE, directories=_PANELS),
    _Entry("HuC status", "huc_info", _AWAKE_AND_NO_RESET, directories=_GT_FIRMWARE),
    # A discrete card's is fetched from its flash chip again, through registers, with no lock.
    _Entry("VBT", "i915_vbt", _AWAKE_AND_NO_RESET | _Needs.INTEGRATED, "binary"),
)
_BY_DRIVER = {
    "amdgpu": (
        _AMD_FIRMWARE,
        # Text, but up to 4,000 lines of numbers that only AMD can decode.
        _Entry(
            "DMUB trace",
            "amdgpu_dm_dmub_tracebuffer",
            _Needs.KEPT_AWAKE | _Needs.NO_RESET | _Needs.BOUNDED_DMUB_TRACE,
            "binary",
        ),
    ),
    "i915": (
        _Entry("capabilities", "i915_capabilities"),
        # Not xe's file of this name, which takes a lock that a reset needs and can signal fences.
        _Entry("GuC status", "guc_info", _AWAKE_AND_NO_RESET, directories=_GT_FIRMWARE),
        *_INTEL,
    ),
    "xe": (_Entry("capabilities", "info", _Needs.AWAKE), *_INTEL),
    "virtio_gpu": (
        _Entry("features", "virtio-gpu-features"),
        _Entry("fences", "virtio-gpu-irq-fence"),
    ),
}

_AMD_SYSFS_FIRMWARE = (
    "vbios_version",
    *(
        f"fw_version/{part}_fw_version"
        for part in (
            "asd ce dmcu dmcub imu mc me mec mec2 mes mes_kiq pfp pldm rlc rlc_srlc rlc_srlg "
            "rlc_srls sdma sdma2 smc sos ta_ras ta_xgmi uvd vce vcn"
        ).split()
    ),
)
# `state` calls into the driver. These ones' hooks can oops, or are not in the kernel's source.
_DOUBTFUL_STATE_HOOKS = frozenset(
    "mdp4 msm msm-mdss msm_dpu msm_mdp nvidia stm32-display vmwgfx".split()
)
_INTEL_INTEGRATED_ADDRESS = "0000:00:02.0"
# 7.3 takes the buffer's size from the firmware's metadata, and has no bound if there is none.
_LAST_WITH_BOUNDED_DMUB_TRACE = (6, 12)


def reads(*, resetting: Collection[str] = ()) -> tuple[list[Read], list[str]]:
    """The files that may be read now, and a sentence on each group that is passed over.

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
        if gpu.driver == "amdgpu" and not os.path.isfile(directory / _AMD_FIRMWARE.file):
            # Second choice: it takes a read for each number, and has no feature versions.
            paths = (device / name for name in _AMD_SYSFS_FIRMWARE)
            allowed += [Read(f"{card} firmware", path) for path in paths if os.path.isfile(path)]
        if closed:
            continue
        if not os.path.isdir(directory):
            passed_over.append(f"{card}'s debugfs files: there are none")
            continue
        obstacles = _obstacles(gpu, device, gpu.device in resetting)
        withheld: dict[str, list[str]] = defaultdict(list)
        for entry in (*_CORE, *_BY_DRIVER.get(gpu.driver or "", ())):
            obstacle = next((why for need, why in obstacles.items() if need in entry.needs), None)
            for read, mode in _existing(entry, card, directory):
                if not (why := obstacle or _lockdown_refusal(mode)):
                    allowed.append(read)
                elif entry.what not in withheld[why]:
                    withheld[why].append(entry.what)
        passed_over += [f"{card}'s {_in_prose(names)}: {why}" for why, names in withheld.items()]
    # Its driver can be loaded without registering a card.
    if os.path.isfile(NVIDIA_VERSION):
        allowed.append(Read("NVIDIA driver", NVIDIA_VERSION))
    return allowed, passed_over


def _why_closed(dri: Path) -> str | None:
    try:
        dri.stat()
    except FileNotFoundError:
        return "it is not mounted"
    except OSError as error:
        return f"it cannot be entered ({error.strerror})"
    return None


def _existing(entry: _Entry, card: str, directory: Path) -> Iterator[tuple[Read, int]]:
    """Each file that `entry` stands for, with its mode."""
    for place in entry.directories:
        path = directory / place / entry.file
        try:
            # No vetted file is a link, and a link could lead to any other.
            mode = path.lstat().st_mode
        except OSError:
            continue
        if stat.S_ISREG(mode):
            title = " ".join(filter(None, (card, place.partition("/")[0], entry.what)))
            yield Read(title, path, entry.form), stat.S_IMODE(mode)


def _obstacles(gpu: gpus.Gpu, device: Path, may_be_resetting: bool) -> dict[_Needs, str]:
    """The needs that are not met and why, the lasting reasons first."""
    obstacles = {}
    if gpu.driver in _DOUBTFUL_STATE_HOOKS:
        obstacles[_Needs.HARMLESS_STATE_HOOKS] = f"not known to be safe to read with {gpu.driver}"
    if gpu.device != _INTEL_INTEGRATED_ADDRESS:
        obstacles[_Needs.INTEGRATED] = "not known to be safe to read on a discrete GPU"
    if _kernel_version() > _LAST_WITH_BOUNDED_DMUB_TRACE:
        obstacles[_Needs.BOUNDED_DMUB_TRACE] = "not known to be safe to read on this kernel"
    if why := gpus.why_not_awake(device):
        obstacles[_Needs.AWAKE] = obstacles[_Needs.KEPT_AWAKE] = why
    elif gpus.attribute(device / "power/control") != "on":
        obstacles[_Needs.KEPT_AWAKE] = "the GPU could fall asleep during the read"
    if may_be_resetting:
        obstacles[_Needs.NO_RESET] = "the GPU may be resetting"
    return obstacles


def _lockdown_refusal(mode: int) -> str | None:
    # The kernel would refuse by itself, but it would also log the attempt.
    if mode & ~0o444:
        levels = gpus.attribute(gpus.SYSFS / "kernel/security/lockdown")
        if levels and "[none]" not in levels:
            return "the kernel is locked down"
    return None


def _kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def _in_prose(names: list[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
