"""Lists what the loaded drivers say that a backend does not hear, and how to hear it."""

import re
from pathlib import Path

from .. import drivers
from ..linux import gpus
from ..linux.changed_settings import ChangedSettings, write
from ..mask import for_kernel
from . import Health

DYNAMIC_DEBUG = Path("/proc/dynamic_debug/control")

_REMEDY = "`sudo flightrec mask full --for 10m` shows them"
_COMMITS = "silent freezes, failed commits and display servers' crashes, which need the eBPF probes"
_GUARDED_IN_CORE = "MST sideband dumps and rate-limited messages"


def loaded_drivers() -> list[str]:
    """Names the modules of the GPUs' drivers, and those with blind spots that have no GPU yet."""
    hiding = (
        name
        for name, driver in drivers.known().items()
        if driver.guarded_messages or driver.pr_debug_messages or driver.unreachable_messages
    )
    loaded = {name for name in hiding if (gpus.SYSFS / "module" / name).exists()}
    return sorted(loaded | {gpu.driver.replace("-", "_") for gpu in gpus.all_gpus() if gpu.driver})


def of_kernel_mask(mask: int) -> list[str]:
    """Says what a backend that sets drm.debug or drm.trace leaves out of the mask."""
    if for_kernel(mask) == mask:
        return []
    return [
        "`state`, which has amdgpu's flip messages but here also floods the log with atomic "
        "state dumps (`sudo flightrec mask all` shows both)"
    ]


def describe(health: Health, *, is_full: bool) -> list[str]:
    loaded = list(map(drivers.named, loaded_drivers()))
    closable = []
    if health.sees_no_strings:
        closable.append("all debug strings")
    else:
        if not health.sees_guarded_messages:
            states = "" if health.sees_requests else "atomic state dumps, "
            closable += [
                states + _GUARDED_IN_CORE,
                *filter(None, (d.guarded_messages for d in loaded)),
            ]
        if not is_full or not DYNAMIC_DEBUG.exists():
            closable += filter(None, (driver.pr_debug_messages for driver in loaded))
    if closable and not is_full:
        closable[-1] += f" ({_REMEDY})"
    commits = [] if health.sees_commits else [_COMMITS]
    unreachable = filter(None, (driver.unreachable_messages for driver in loaded))
    return [*health.blind_spots, *commits, *unreachable, *closable]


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
