"""Describes the programs that build an initramfs, and has them build it again."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from ..errors import FlightrecError

# sudo and su do not always put the administrator's directories on the path.
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Generator(NamedTuple):
    program: str
    # Where each of the files in files/ goes. The first of each names flightrec to the generator.
    hooks: dict[str, Path]


GENERATORS = (
    Generator(
        "mkinitramfs",
        {
            "initramfs-tools-hook": Path("/etc/initramfs-tools/hooks/flightrec"),
            "initramfs-tools-script": Path("/etc/initramfs-tools/scripts/init-top/flightrec"),
        },
    ),
    # dracut has no directory for modules in /etc.
    Generator(
        "dracut", {"dracut-module": Path("/usr/lib/dracut/modules.d/50flightrec/module-setup.sh")}
    ),
    Generator(
        "mkinitcpio",
        {
            "mkinitcpio.conf": Path("/etc/mkinitcpio.conf.d/zz-flightrec.conf"),
            "mkinitcpio-install": Path("/etc/initcpio/install/flightrec"),
            "mkinitcpio-hook": Path("/etc/initcpio/hooks/flightrec"),
        },
    ),
)
# The first of these that is installed is the one that makes this machine's images.
_REBUILDS = (
    ("update-initramfs", "-u", "-k", "all"),
    ("dracut-rebuild",),
    ("mkinitcpio", "-P"),
    ("dracut", "--force", "--regenerate-all"),
)


def installed() -> list[Generator]:
    return [generator for generator in GENERATORS if shutil.which(generator.program, path=_PATH)]


def rebuild() -> None:
    """Rebuilds every kernel's image. It has no deadline, as an image half written boots nothing."""
    for name, *arguments in _REBUILDS:
        if program := shutil.which(name, path=_PATH):
            command = " ".join([name, *arguments])
            print(f"Running {command}", flush=True)
            if subprocess.run([program, *arguments], check=False).returncode:
                raise FlightrecError(
                    f"`{command}` failed",
                    "Fix what it complained of, and run it again before you reboot.",
                )
            return
