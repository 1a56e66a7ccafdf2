"""What the loaded drivers say in ways that a backend does not hear, and how to hear it."""

import re
from pathlib import Path

from ..linux import gpus
from ..linux.changed_settings import ChangedSettings, write
from ..mask import for_kernel
from . import Health

DYNAMIC_DEBUG = Path("/proc/dynamic_debug/control")

_REMEDY = "`sudo flightrec mask full --for 10m` shows them"
# What each driver prints only if drm_debug_enabled().
_GUARDED = {
    "i915": "i915's CRTC state, infoframe, DP rate and watermark dumps",
    "xe": "xe's CRTC state, infoframe, DP rate and watermark dumps",
    "nouveau": "nearly all of nouveau's DRM messages",
}
_COMMITS = "silent freezes and failed commits, which need the eBPF probes on atomic commits"
_GUARDED_IN_CORE = "atomic state dumps, MST sideband dumps and rate-limited messages"
_THROUGH_PR_DEBUG = {
    "amdgpu": "amdgpu's pr_debug messages, among them link training, bandwidth and SMU",
}
_OUT_OF_REACH = {
    "nouveau": "nouveau's hardware layer, which needs nouveau.debug=debug at boot",
    "nvidia": "nearly all of NVIDIA's driver, which does not log through DRM",
}


def loaded_drivers() -> list[str]:
    known = {*_GUARDED, *_THROUGH_PR_DEBUG, *_OUT_OF_REACH}
    loaded = {name for name in known if (gpus.SYSFS / "module" / name).exists()}
    return sorted(loaded | {gpu.driver.replace("-", "_") for gpu in gpus.all_gpus() if gpu.driver})


def of_kernel_mask(mask: int) -> list[str]:
    """What a backend that sets drm.debug or drm.trace leaves out of the mask."""
    if for_kernel(mask) == mask:
        return []
    return [
        "`state`, which has amdgpu's flip messages but here also floods the log with atomic "
        "state dumps (`sudo flightrec mask all` shows both)"
    ]


def describe(health: Health, *, is_full: bool) -> list[str]:
    drivers = loaded_drivers()

    def of_drivers(table: dict[str, str]) -> list[str]:
        return [table[driver] for driver in drivers if driver in table]

    closable = []
    if health.sees_no_strings:
        closable.append("all debug strings")
    else:
        if not health.sees_guarded_messages:
            closable += [_GUARDED_IN_CORE, *of_drivers(_GUARDED)]
        if not is_full or not DYNAMIC_DEBUG.exists():
            closable += of_drivers(_THROUGH_PR_DEBUG)
    if closable and not is_full:
        closable[-1] += f" ({_REMEDY})"
    commits = [] if health.sees_commits else [_COMMITS]
    return [*health.blind_spots, *commits, *of_drivers(_OUT_OF_REACH), *closable]


def enable_dynamic_debug(settings: ChangedSettings) -> None:
    """Turns on the drivers' pr_debug(). Sites that someone had turned on stay on afterwards."""
    if not DYNAMIC_DEBUG.exists():
        return
    names = "|".join(map(re.escape, loaded_drivers()))
    # A class's sites are DRM's own, which follow drm.debug.
    site = rf"(?m)^(\S+):(\d+) \[({names})\]\S* =(\S+) (?!.* class:\w+$)"
    sites = re.findall(site, DYNAMIC_DEBUG.read_text(errors="replace"))
    modules = sorted({module for _, _, module, _ in sites})
    undo = [f"module {module} -p" for module in modules]
    undo += [f"module {m} file {file} line {n} +p" for file, n, m, flags in sites if "p" in flags]
    settings.will_change(DYNAMIC_DEBUG, undo)
    for module in modules:
        write(DYNAMIC_DEBUG, f"module {module} +p")
