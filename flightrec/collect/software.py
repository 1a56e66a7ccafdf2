"""Finds the versions of the compositor, Mesa and the GPUs' firmware, and the session's type."""

import zlib
from collections.abc import Iterator

from .. import drivers
from ..linux import gpus, logins, processes
from ..linux.files import attribute, matching
from ..model.evidence import Evidence, Subject
from ..model.servers import DisplayServer, ServerState
from ..model.usage import Software
from . import compositor, packages

# Distributions that do not split their firmware call it this.
_ALL_FIRMWARE = "linux-firmware"


def describe(subject: Subject) -> Evidence:
    evidence, version = Evidence(), None
    for server in compositor.servers_of(subject):
        program = server.program or processes.program(server.pid)
        package = program and packages.of_file(program.removesuffix(" (deleted)"), subject.patience)
        # One that has simply left may only have tried a mode.
        if program and server.state != ServerState.GONE:
            version = version or package or server.name
        about = f"from {package or 'no package'}" if program else "of unknown version"
        evidence.details.append(("Compositor", f"{server.name} is {about}; {_session(server)}"))
    found = [drivers.named(gpu.driver) for gpu in gpus.all_gpus()]
    names = [_ALL_FIRMWARE, *(name for driver in found for name in driver.firmware_packages)]
    firmware = ", ".join(f"{n} {v}" for v, its in packages.named(names).items() for n in its)
    evidence.details.append(("Firmware", firmware or "no package is installed"))
    outside = (module for it in found if it.is_out_of_tree for module in it.module_names)
    evidence.software = Software(
        driver=next(
            filter(None, (attribute(gpus.SYSFS / f"module/{m}/version") for m in outside)), ""
        ),
        mesa=next(iter(packages.of_mesa()), ""),
        firmware=", ".join(filter(None, (firmware, *_loaded_firmware()))),
        compositor=version,
    )
    return evidence


def _loaded_firmware() -> Iterator[str]:
    """Sums up what each GPU says it runs, as people also copy firmware in by hand."""
    for gpu in gpus.all_gpus():
        if gpu.card and (pattern := drivers.named(gpu.driver).firmware_versions):
            versions = [attribute(path) for path in matching(gpus.device_of(gpu.card), pattern)]
            yield f"loaded set {zlib.crc32(repr(versions).encode()):08x}" if versions else ""


def _session(server: DisplayServer) -> str:
    if not (session := logins.session_of(server.pid, server.uid)):
        return "in no login session"
    kind, desktop = session
    return f"session type {kind or 'unknown'}" + (f", desktop {desktop}" if desktop else "")
