"""Finds how the graphics modules were configured."""

from pathlib import Path
from textwrap import TextWrapper

from .. import drivers
from ..linux import gpus
from ..linux.files import attribute, matching

# In order of precedence: a file hides those of its name further on (modprobe.d(5)).
MODPROBE_DIRECTORIES = [
    Path(root, "modprobe.d") for root in ("/etc", "/run", "/usr/local/lib", "/usr/lib")
]

_SHARED = ("drm", "drm_kms_helper", "drm_display_helper", "gpu_sched", "ttm")
_WRAPPER = TextWrapper(98, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def _names() -> list[str]:
    names: list[str] = []
    for gpu in gpus.all_gpus():
        driver = (gpu.driver or "").replace("-", "_")
        names += driver, driver.removesuffix("_drm"), *drivers.named(gpu.driver).modules
    return list(dict.fromkeys(filter(None, (*names, *_SHARED))))


def options() -> list[str]:
    """Lists the options that someone set in modprobe.d.

    The kernel's command line has the others.
    """
    files = {p.name: p for d in reversed(MODPROBE_DIRECTORIES) for p in matching(d, "*.conf")}
    names, found = _names(), []
    for _, path in sorted(files.items()):
        for line in (attribute(path) or "").replace("\\\n", "").splitlines():
            match line.split():
                case ["options", module, *settings] if module.replace("-", "_") in names:
                    found.append(f"{module} {' '.join(settings)} ({path})")
    return found


def parameters() -> dict[str, str]:
    """Gives a section with every value that is in force."""
    blocks = []
    for name in _names():
        paths = matching(gpus.SYSFS, f"module/{name}/parameters/*")
        values = [
            f"{path.name}={value}" for path in paths if (value := attribute(path)) is not None
        ]
        if values:
            blocks.append(_WRAPPER.fill(f"{name}: {' '.join(values)}"))
    return {"Module parameters": "\n".join(blocks)} if blocks else {}
