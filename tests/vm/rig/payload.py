"""What a guest gets from the work tree: flightrec, its wheels, and the test modules."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import images
from .images import as_root

PROJECT = Path(__file__).parents[3]
GUEST_FILES = PROJECT / "tests/vm/guest"
SOURCES = ("flightrec", "include", "systemd", "scripts", "Makefile", "pyproject.toml", "README.md")


def copy_sources(destination):
    destination.mkdir()
    for name in SOURCES:
        if (PROJECT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(PROJECT / name, destination / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(PROJECT / name, destination)


def _digest(directory):
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        digest.update(os.fsencode(path.relative_to(directory)) + path.read_bytes())
    return digest.hexdigest()[:12]


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments], check=True, capture_output=True)


def _wheels(source):
    """Guests have no network, so `make install` finds its wheels here too."""
    wheels = images.CACHE / f"wheels-{_digest(source)}"
    with images.locked(images.CACHE), tempfile.TemporaryDirectory(dir=images.CACHE) as scratch:
        if not wheels.exists():
            for stale in images.CACHE.glob("wheels-*"):
                shutil.rmtree(stale)
            building = shutil.copytree(source, Path(scratch, "building"), symlinks=True)
            made = Path(scratch, "wheels")
            _pip("wheel", "-w", made, f"{building}[perfetto]", "setuptools")
            # The host's protobuf suits any later Python, but no other architecture.
            _pip("download", "-d", made, "--platform=any", "--only-binary=:all:", "protobuf")
            made.rename(wheels)
    return wheels


def build(image):
    """Returns a tar archive to unpack at the guest's root, for any of the image's kernels."""
    with images.locked(image.directory), tempfile.TemporaryDirectory() as scratch:
        stage = Path(scratch, "rig")
        stage.mkdir()
        copy_sources(stage / "source")
        shutil.copytree(GUEST_FILES, stage / "guest")
        archive = image.directory / f"payload-{_digest(stage)}.tar"
        if archive.exists():
            return archive
        for stale in image.directory.glob("payload-*.tar"):
            stale.unlink()
        shutil.copytree(_wheels(stage / "source"), stage / "wheels")

        inside = image.root / "opt/rig"
        as_root("rm", "-rf", inside)
        as_root("cp", "-r", stage, inside)
        chroot = ("unshare", "--pid", "--fork", "--mount-proc", f"--root={image.root}")
        as_root("env", "-i", "PATH=/usr/sbin:/usr/bin", *chroot, "/opt/rig/guest/build.sh")
        unfinished = archive.with_suffix(".new")
        unfinished.touch()
        as_root("tar", "--mode=a+rX", "-cf", unfinished, "-C", image.root, "opt/rig")
        return unfinished.rename(archive)
