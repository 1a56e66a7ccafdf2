"""Knows the GPU drivers. Each file here has one, as DRIVER, and is found without being listed."""

import pkgutil
from functools import cache
from importlib import import_module

from .common import drm, others
from .common.driver import Driver


@cache
def known() -> dict[str, Driver]:
    """Loads every driver, and gives them by name."""
    files = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
    found = (import_module(f".{name}", __name__).DRIVER for name in files)
    return {driver.name: driver for driver in found}


@cache
def _by_alias() -> dict[str, str]:
    return {alias: driver.name for driver in known().values() for alias in driver.aliases}


def usual_name(name: str | None) -> str | None:
    """Gives one name for a driver, whichever of its parts or modules is speaking."""
    return name and _by_alias().get(name, name)


def named(name: str | None) -> Driver:
    """Gives the driver that has this name or alias. One that is not known gets the defaults."""
    return known().get(usual_name(name) or "") or Driver(name or "")


def of_function(function: str, module: str | None) -> str | None:
    """Names the driver that has a kernel function. That is "" for DRM's own, and else None."""
    for driver in (*known().values(), *others.DRIVERS):
        is_built_in = not module and function.lstrip("_").startswith(driver.functions)
        if is_built_in or module in driver.module_names:
            return driver.name
    is_drm = drm.MODULES.fullmatch(module) if module else drm.FUNCTIONS.match(function)
    return "" if is_drm else None
