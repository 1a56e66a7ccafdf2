"""Loads the libraries that recording can do without, or says how to install them."""

import importlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator

from . import children, native
from .errors import FlightrecError

# As in pyproject.toml.
REQUIREMENTS = {
    "generate": ("argparse-manpage>=4.8", "shtab>=1.14"),
    "perfetto": ("perfetto>=0.14", "protobuf>=6.31.1"),
    "top": ("textual>=1.0",),
}
# Beside a package, pip may not add to the system's Python, so it puts what it gets here.
_BESIDE_A_PACKAGE = "/usr/local/lib/flightrec-extras/python{}.{}".format(*sys.version_info)
# By package manager: how it installs, and what its Python packages begin with.
_MANAGERS = {
    "apt": ("install", "python3-"),
    "dnf": ("install", "python3-"),
    "pacman": ("-S", "python-"),
}
_APT_SECONDS = 30


def require(extra: str, module: str, otherwise: str = "") -> None:
    """Imports a module of flightrec that needs the extra. `otherwise` names a way round it."""
    if native.is_packaged():
        sys.path.insert(0, _BESIDE_A_PACKAGE)
    try:
        importlib.import_module(f"flightrec.{module}")
        for requirement in REQUIREMENTS[extra]:
            _check_version(*requirement.split(">="))
    # A protobuf that is too old raises an error of its own.
    except Exception as error:
        raise FlightrecError(
            f"the `{extra}` extra is missing or too old ({error})",
            f"{otherwise or 'Install it'}: {' && '.join(map(_as_typed, _commands(extra)))}",
        ) from None


def _check_version(name: str, least: str) -> None:
    from importlib import metadata

    def numbers(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)]

    if numbers(found := metadata.version(name)) < numbers(least):
        raise ImportError(f"{name} is {found}")


def _commands(extra: str) -> Iterator[list[str]]:
    pip = [sys.executable, "-m", "pip", "install"]
    if not native.is_packaged():
        yield [*pip, *REQUIREMENTS[extra]]
        return
    for manager in list(filter(shutil.which, _MANAGERS))[:1]:
        verb, prefix = _MANAGERS[manager]
        if extra == "top" and (manager != "apt" or _apt_has_textual()):
            yield [manager, verb, f"{prefix}textual"]
            return
        yield [manager, verb, f"{prefix}pip"]
    yield [*pip, "--upgrade", "--target", _BESIDE_A_PACKAGE, *REQUIREMENTS[extra]]


def _apt_has_textual() -> bool:
    """Says whether apt's is new enough, as that of Debian 12 is not."""
    wanted = "python3-{} (>= {})".format(*REQUIREMENTS["top"][0].split(">="))
    return children.run(["apt-get", "--simulate", "satisfy", wanted], _APT_SECONDS).status == 0


def _as_typed(command: list[str]) -> str:
    is_root_shell = os.geteuid() == 0 and "SUDO_UID" not in os.environ
    needs_sudo = os.stat(sys.prefix).st_uid == 0 and not is_root_shell
    return shlex.join(["sudo"] * needs_sudo + command)
