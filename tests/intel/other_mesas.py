"""Newer releases of Mesa, from the mirror that apt uses. They are read, and never run."""

import lzma
import re
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from tests.vm.rig import images


def driver_of(suite):
    """trixie has Mesa 25.0, and trixie-backports the newest."""
    directory = images.CACHE / f"mesa-{suite}"
    with images.locked(directory):
        if not (driver := directory / "libgallium.so").exists():
            mirror = next(images.apt_sources("trixie")).split()[1]
            index = lzma.decompress(_fetch(f"{mirror}dists/{suite}/main/binary-amd64/Packages.xz"))
            name = re.search(rb"^Filename: (\S+/mesa-libgallium_\S+)$", index, re.MULTILINE)[1]
            with tempfile.TemporaryDirectory(dir=directory) as scratch:
                package = Path(scratch, "mesa.deb")
                package.write_bytes(_fetch(mirror + name.decode()))
                subprocess.run(["dpkg-deb", "-x", package, scratch], check=True)
                next(Path(scratch).rglob("libgallium-*.so")).rename(driver)
    return driver


def _fetch(address):
    with urllib.request.urlopen(address, timeout=120) as response:
        return response.read()
