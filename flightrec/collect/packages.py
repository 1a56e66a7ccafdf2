"""Asks the distribution's package manager which versions it has installed."""

import glob
import re
from collections.abc import Iterable
from contextlib import suppress

from .. import children

_PATIENCE_SECONDS = 4
# Each prints a line of name and version for the packages that it has.
_DPKG = ("dpkg-query", "--show", "--showformat=${Package} ${Version} ${db:Status-Status}\n")
_RPM = ("rpm", "--query", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}\n")
_PACMAN = ("pacman", "--query")
# Mesa's packages, with GL's first.
_QUERIES = (
    (_DPKG, "mesa-libgallium libgl1-mesa-dri mesa-vulkan-drivers"),
    (_RPM, "mesa-dri-drivers Mesa-dri mesa-vulkan-drivers libvulkan_intel libvulkan_radeon"),
    (_PACMAN, "mesa vulkan-intel vulkan-nouveau vulkan-radeon"),
)
# The epoch is the package manager's own. dpkg also lists packages that have been removed.
_PACKAGE = re.compile(r"^(\S+) (?:\d+:)?(\d\S*)(?: installed)?$", re.MULTILINE)


def of_mesa() -> dict[str, list[str]]:
    return _installed(_QUERIES)


def named(names: Iterable[str]) -> dict[str, list[str]]:
    listed = " ".join(dict.fromkeys(names))
    return _installed((command, listed) for command in (_DPKG, _RPM, _PACMAN))


def _installed(queries: Iterable[tuple[tuple[str, ...], str]]) -> dict[str, list[str]]:
    """Gives the packages that have each version, from the first package manager that has any."""
    by_version: dict[str, list[str]] = {}
    for command, names in queries:
        with suppress(OSError):
            # It fails if any name is not installed, and still lists the others.
            answer = children.run([*command, *names.split()], _PATIENCE_SECONDS)
            found = _PACKAGE.findall(answer.text) if answer.status is not None else []
            # A package can be there for two architectures.
            for name, version in dict.fromkeys(found):
                by_version.setdefault(version, []).append(name)
        if by_version:
            break
    return by_version


def of_file(path: str, patience: int) -> str:
    """Names the package that has a file, with its version. The program itself is never run."""

    def ask(*command: str) -> str:
        with suppress(OSError):
            answer = children.run(command, 3 * _PATIENCE_SECONDS * patience)
            return answer.text.partition("\n")[0] if answer.status == 0 else ""
        return ""

    # dpkg takes a pattern.
    if package := ask("dpkg-query", "--search", "--", glob.escape(path)).partition(": /")[0]:
        return ask(*_DPKG, "--", package).removesuffix(" installed")
    by_pacman = ask("env", "LC_ALL=C", *_PACMAN, "--owns", "--", path).partition(" is owned by ")[2]
    return by_pacman or ask(*_RPM, "--file", "--", path)
