"""Finds the versions of the compositor, Mesa and the GPUs' firmware, and the session's type."""

import ctypes
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

from .. import drivers
from ..linux import gpus, processes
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
    """Asks logind. A compositor that runs as a user's service is in no session of its own."""
    with suppress(OSError):
        logind = ctypes.CDLL("libsystemd.so.0")
        session = _ask(logind.sd_pid_get_session, server.pid)
        if session := session or _ask(logind.sd_uid_get_display, ctypes.c_uint32(server.uid)):
            kind = _ask(logind.sd_session_get_type, session).decode(errors="backslashreplace")
            desktop = _ask(logind.sd_session_get_desktop, session).decode(errors="backslashreplace")
            return f"session type {kind or 'unknown'}" + (f", desktop {desktop}" if desktop else "")
    return "in no login session"


def _ask(function: Callable[..., int], argument: object) -> bytes:
    answer = ctypes.c_char_p()
    function(argument, ctypes.byref(answer))
    return answer.value or b""
