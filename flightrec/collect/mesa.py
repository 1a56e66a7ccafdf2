"""Finds Mesa's version in the libraries that a process has mapped, as a Flatpak has its own."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..linux import processes
from ..linux.files import attribute
from ..model.evidence import Evidence, Subject
from ..units import MIB
from . import packages

_MAPPING = re.compile(
    r"^(?P<range>[0-9a-f]+-[0-9a-f]+) (?:\S+ +){4}(?P<path>/.*/(?P<name>"
    r"libgallium[\w.+~-]*\.so|\w+_dri\.so|libvulkan_\w+\.so|libnvidia-e?glcore\.so\.[\d.]+"
    r"))(?P<deleted> \(deleted\))?$",
    re.MULTILINE | re.ASCII,
)
_VERSION = rb"(\d\d\.\d{1,2}\.\d[\w.+~-]{0,60}(?: \(git-\w{1,40}\))?)"
# The strings in which drivers have their version, with the surest first.
_FORMS = tuple(
    re.compile(form.replace(b"VERSION", _VERSION))
    for form in (
        # GL_VERSION.
        rb"%s Mesa VERSION\0",
        # RADV's and lavapipe's driverInfo.
        rb"Mesa VERSION(?:%s\0| \(LLV)",
        # What Intel's drivers write into their buffers.
        rb"%s VERSION build ",
        # What Vulkan's driverVersion is worked out from.
        rb"\0VERSION\0",
        # Others' driverInfo. It comes last, as a compiler may keep only its first 16 bytes whole.
        rb"Mesa VERSION\0",
    )
)
_MOST_LIBRARIES, _LARGEST_LIBRARY = 16, 512 * MIB


def of_subject(subject: Subject) -> Evidence:
    evidence = of_process(subject.pid or 0, subject.process)
    if evidence == Evidence() and not subject.is_display_client:
        who = subject.process or f"pid {subject.pid}"
        evidence.missing.append(f"the Mesa version of {who}: it had exited, or uses none")
    return evidence


def of_process(pid: int, name: str | None) -> Evidence:
    """Gives the installed version if the process is gone, as it is if the pid now has another
    name, or if its libraries do not tell. Finds nothing for one that runs without Mesa."""
    process = processes.PROC / str(pid)
    is_same = name is not None and attribute(process / "comm") == name.strip()
    # One that is exiting still has its name, and no mappings.
    if not (maps := is_same and attribute(process / "maps")):
        return installed(f"{name} had exited" if name else f"pid {pid} was not examined")
    libraries = {m["path"]: m for m in _MAPPING.finditer(maps)}
    by_version: dict[str, list[str]] = {}
    evidence = Evidence()
    for mapping in list(libraries.values())[:_MOST_LIBRARIES]:
        if mapping["name"].startswith("libnvidia"):
            version = mapping["name"].partition(".so.")[2]
            evidence.details.append(("NVIDIA", f"{version}, as mapped by {name}"))
        elif found := _version_in(process, mapping):
            note = " (since replaced on disk)" if mapping["deleted"] else ""
            by_version.setdefault(found, []).append(mapping["name"] + note)
    where = " in a Flatpak" if os.path.exists(process / "root/.flatpak-info") else ""
    for version, names in by_version.items():
        evidence.mesa = evidence.mesa or version
        evidence.details.append(
            ("Mesa", f"{version}, as mapped by {name}{where}: {', '.join(names)}")
        )
    if libraries and not evidence.details:
        return installed(f"the libraries of {name}{where} do not tell theirs")
    return evidence


def installed(why: str) -> Evidence:
    """Gives the installed version. `why` says why the one that was in use is not known."""
    evidence = Evidence()
    for version, names in packages.of_mesa().items():
        evidence.mesa = evidence.mesa or f"{version} (installed)"
        evidence.details.append(("Mesa", f"{version}, as installed: {', '.join(names)}; {why}"))
    return evidence


def _version_in(process: Path, mapping: re.Match[str]) -> str | None:
    # The first is the very file that is mapped, and needs root. It has no leading zeros.
    addresses = "-".join(part.lstrip("0") for part in mapping["range"].split("-"))
    paths = [process / "map_files" / addresses, Path(f"{process}/root{mapping['path']}")]
    for path in paths[: 1 if mapping["deleted"] else 2]:
        with suppress(OSError):
            matches = (form.search(part) for form in _FORMS for part in _parts(path))
            return next((match[1].decode() for match in matches if match), None)
    return None


def _parts(path: Path) -> Iterator[bytes]:
    """Yields the file in parts that overlap, so that no version is cut in two."""
    # The process chose this file, and merely opening a device can do harm.
    handle = os.open(path, os.O_PATH)
    try:
        status = os.fstat(handle)
        if stat.S_ISREG(status.st_mode):
            with open(f"/proc/self/fd/{handle}", "rb") as file:
                for offset in range(0, min(status.st_size, _LARGEST_LIBRARY), MIB):
                    yield os.pread(file.fileno(), MIB + 256, offset)
    finally:
        os.close(handle)
