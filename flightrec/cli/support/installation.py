"""Makes this copy of flightrec the one that the systemd service runs, or removes the service."""

import re
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

from ... import children, native
from ...errors import FlightrecError, require_root
from ...linux.syscalls import process_abi

UNIT = "flightrec.service"
_ETC = Path("/etc")
_PACKAGED = resources.files("flightrec") / "systemd"
_NOT_UNITS = {
    "flightrec.sysusers": "sysusers.d/flightrec.conf",
    "flightrec.tmpfiles": "tmpfiles.d/flightrec.conf",
}
_PACKAGED_COMMAND = "/usr/bin/flightrec "
_ALLOWED_ABIS = "SystemCallArchitectures=native"
_OWN_START = re.compile(r'^ExecStart="(.*)" -P -m flightrec daemon$', re.MULTILINE)
# What `make install` puts under its PREFIX, beside lib/flightrec.
_FROM_MAKE = """bin/flightrec include/flightrec.h include/flightrec_intel.h
    share/man/man1/flightrec.1 share/bash-completion/completions/flightrec
    share/zsh/site-functions/_flightrec share/fish/vendor_completions.d/flightrec.fish""".split()
_SESSION_SECONDS = 30


def packaged_file(name: str) -> str:
    """Gives the file's text, with the service started by this Python."""
    quoted = sys.executable.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    text = (_PACKAGED / name).read_text()
    if abi := process_abi():
        # "native" is systemd's own, which need not be this Python's.
        text = text.replace(_ALLOWED_ABIS, f"{_ALLOWED_ABIS} {abi}")
    return text.replace(_PACKAGED_COMMAND, f'"{quoted}" -P -m flightrec ')


def install() -> None:
    """Enables and restarts the service. A package has its own units, and replaces a copy's."""
    require_root("changing the service")
    replaced = _python_of_installed_unit() if native.is_packaged() else None
    if replaced:
        _remove_units()
    elif not native.is_packaged():
        if not _has_systemd():
            remedy = "Have your init system run `flightrec daemon` as root."
            raise FlightrecError("systemd is not running here", remedy)
        for name, destination in _destinations().items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.write_text(packaged_file(name))
            destination.chmod(0o644)
    _run("systemd-sysusers", "flightrec.conf")
    _run("systemd-tmpfiles", "--create", "flightrec.conf")
    # This also makes systemd read the unit anew.
    _run("systemctl", "enable", "--quiet", *_units_to_enable("system"))
    _run("systemctl", "enable", "--quiet", "--global", *_units_to_enable("user"))
    if _has_systemd():
        _run("systemctl", "restart", UNIT)
        _in_sessions(["daemon-reload"], ["restart", "flightrec-notify.path"])
    # Not sooner, as the old daemon runs its own modules until it has stopped.
    if replaced:
        _remove_make_install(replaced)


def uninstall() -> None:
    """Leaves the incidents, the configuration and the group, which are the administrator's."""
    require_root("changing the service")
    if _has_systemd():
        _in_sessions(["stop", "flightrec-notify.path"])
        if native.is_packaged() or _python_of_installed_unit():
            _run("systemctl", "stop", UNIT)
    _remove_units()
    if _has_systemd():
        _run("systemctl", "daemon-reload")


def _remove_units() -> None:
    for manager, flags in (("system", []), ("user", ["--global"])):
        if units := _units_to_enable(manager):
            _run("systemctl", "disable", "--quiet", *flags, *units)
    for destination in _destinations().values():
        destination.unlink(missing_ok=True)


def _python_of_installed_unit() -> Path | None:
    """Gives the Python of the unit that install() has written, in this release or any other."""
    unit = _ETC / "systemd/system" / UNIT
    start = unit.is_file() and _OWN_START.search(unit.read_text(errors="replace"))
    return Path(start[1]) if start else None


def _remove_make_install(python: Path) -> None:
    """Removes a copy that `make install` made, whose command would come first on the path."""
    environment = python.parent.parent
    prefix = environment.parent.parent
    command = prefix / "bin/flightrec"
    is_linked = command.is_symlink() and command.readlink() == python.with_name("flightrec")
    if is_linked and environment == prefix / "lib/flightrec":
        for name in _FROM_MAKE:
            (prefix / name).unlink(missing_ok=True)
        shutil.rmtree(environment, ignore_errors=True)
        print(f"Removed the flightrec in {prefix}. If a shell still looks there, run: hash -r")


def _in_sessions(*commands: list[str]) -> None:
    """Tells the managers of those who are logged in. One that fails catches up at a login."""
    for manager in Path("/run/user").glob("*/systemd"):
        for command in commands:
            machine = f"--machine={manager.parent.name}@"
            children.run(["systemctl", "--user", machine, *command], _SESSION_SECONDS)


def _destinations() -> dict[str, Path]:
    """Gives where each packaged file goes, by its name in the package, unless it is masked."""
    system = {
        file.name: _ETC / _NOT_UNITS.get(file.name, f"systemd/system/{file.name}")
        for file in _PACKAGED.iterdir()
        if file.is_file()
    }
    user = (f"user/{file.name}" for file in (_PACKAGED / "user").iterdir())
    everything = system | {name: _ETC / "systemd" / name for name in user}
    return {name: path for name, path in everything.items() if not path.is_char_device()}


def _units_to_enable(manager: str) -> list[str]:
    """Lists the manager's installed units that can be enabled, and so disabled."""
    return sorted(
        path.name
        for name, path in _destinations().items()
        if path.parent.name == manager
        and (native.is_packaged() or path.exists())
        and "[Install]" in packaged_file(name).splitlines()
    )


def _has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def _run(*command: str) -> None:
    if subprocess.run(command, check=False).returncode:
        raise FlightrecError(f"`{' '.join(command)}` failed", "See: journalctl -u flightrec")
