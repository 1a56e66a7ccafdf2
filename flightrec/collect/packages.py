"""Asks which version of Mesa the distribution's package manager has installed."""

import re
from contextlib import suppress

from .. import children

_PATIENCE_SECONDS = 4
# Each prints a line of name and version for the packages that it has. GL's come first.
_QUERIES = (
    (
        ("dpkg-query", "--show", "--showformat=${Package} ${Version} ${db:Status-Status}\n"),
        "mesa-libgallium libgl1-mesa-dri mesa-vulkan-drivers",
    ),
    (
        ("rpm", "--query", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}\n"),
        "mesa-dri-drivers Mesa-dri mesa-vulkan-drivers libvulkan_intel libvulkan_radeon",
    ),
    (("pacman", "--query"), "mesa vulkan-intel vulkan-nouveau vulkan-radeon"),
)
# The epoch is the package manager's own. dpkg also lists packages that have been removed.
_PACKAGE = re.compile(r"^(\S+) (?:\d+:)?(\d\S*)(?: installed)?$", re.MULTILINE)


def of_mesa() -> dict[str, list[str]]:
    """Gives the packages that have each version, from the first package manager that has any."""
    by_version: dict[str, list[str]] = {}
    for command, names in _QUERIES:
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
