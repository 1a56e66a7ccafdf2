"""Sets up the systemd service from the units that the package carries."""

import os
import subprocess
import sys
from importlib import resources
from pathlib import Path

from ...errors import FlightrecError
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


def packaged_file(name: str, python: str = sys.executable) -> str:
    """Gives the file's text, with the service started by `python`."""
    quoted = python.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    text = (_PACKAGED / name).read_text()
    if abi := process_abi():
        # "native" is systemd's own, which need not be this Python's.
        text = text.replace(_ALLOWED_ABIS, f"{_ALLOWED_ABIS} {abi}")
    return text.replace(_PACKAGED_COMMAND, f'"{quoted}" -P -m flightrec ')


def install() -> None:
    """Installs the units and starts the service.

    The user units are left for each user to enable.
    """
    _require_root_and_systemd()
    for name, destination in _destinations().items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_text(packaged_file(name))
        destination.chmod(0o644)
    _run("systemd-sysusers", "flightrec.conf")
    _run("systemd-tmpfiles", "--create", "flightrec.conf")
    # This also makes systemd read the unit anew.
    _run("systemctl", "enable", "--quiet", *_units_to_enable("system"))
    _run("systemctl", "restart", UNIT)


def uninstall() -> None:
    """Leaves the incidents, the configuration and the group, which are the administrator's."""
    _require_root_and_systemd()
    for manager, flag in (("system", "--now"), ("user", "--global")):
        if units := _units_to_enable(manager):
            _run("systemctl", "disable", "--quiet", flag, *units)
    for destination in _destinations().values():
        destination.unlink(missing_ok=True)
    _run("systemctl", "daemon-reload")


def _destinations() -> dict[str, Path]:
    """Gives where each packaged file goes, by its name in the package."""
    system = {
        file.name: _ETC / _NOT_UNITS.get(file.name, f"systemd/system/{file.name}")
        for file in _PACKAGED.iterdir()
        if file.is_file()
    }
    user = (f"user/{file.name}" for file in (_PACKAGED / "user").iterdir())
    return system | {name: _ETC / "systemd" / name for name in user}


def _units_to_enable(manager: str) -> list[str]:
    """Lists the manager's installed units that can be enabled, and so disabled."""
    return sorted(
        path.name
        for name, path in _destinations().items()
        if path.parent.name == manager
        and path.exists()
        and "[Install]" in packaged_file(name).splitlines()
    )


def _require_root_and_systemd() -> None:
    if os.geteuid():
        raise FlightrecError("changing the service needs root", "Run this with sudo.")
    if not Path("/run/systemd/system").is_dir():
        raise FlightrecError(
            "systemd is not running here", "Have your init system run `flightrec daemon` as root."
        )


def _run(*command: str) -> None:
    if subprocess.run(command, check=False).returncode:
        raise FlightrecError(f"`{' '.join(command)}` failed", "See: journalctl -u flightrec")
