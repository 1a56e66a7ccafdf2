"""Newer releases of Mesa, from the mirror that apt uses. They are read, and never run."""

import lzma
import re
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from ..vm import images


def driver_of(suite):
    """trixie has Mesa 25.0, and trixie-backports the newest."""
    directory = images.CACHE / f"mesa-{suite}"
    with images.locked(directory):
        if not (driver := directory / "libgallium.so").exists():
            with unpacked(suite, "mesa-libgallium", directory) as scratch:
                next(scratch.rglob("libgallium-*.so")).rename(driver)
    return driver


def vulkan_drivers_of(suite):
    """Returns their package's version, as dpkg gives it, and the drivers."""
    directory = images.CACHE / f"mesa-vulkan-{suite}"
    with images.locked(directory):
        if not (version := directory / "version").exists():
            with unpacked(suite, "mesa-vulkan-drivers", directory) as scratch:
                for driver in scratch.rglob("libvulkan_*.so"):
                    driver.rename(directory / driver.name)
                field = ["dpkg-deb", "--field", scratch / "package.deb", "Version"]
                version.write_bytes(subprocess.check_output(field))
    return version.read_text().strip(), sorted(directory.glob("*.so"))


@contextmanager
def unpacked(suite, package, parent, arch="amd64"):
    """Unpacks the latest of the packages whose names match a pattern."""
    mirror = next(images.apt_sources("trixie")).split()[1]
    index = lzma.decompress(_fetch(f"{mirror}dists/{suite}/main/binary-{arch}/Packages.xz"))
    names = re.findall(rf"^Filename: (\S+/{package}_\S+)$", index.decode(), re.MULTILINE)
    name = max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        archive = Path(scratch, "package.deb")
        archive.write_bytes(_fetch(mirror + name))
        subprocess.run(["dpkg-deb", "-x", archive, scratch], check=True)
        yield Path(scratch)


def _fetch(address):
    with urllib.request.urlopen(address, timeout=120) as response:
        return response.read()
