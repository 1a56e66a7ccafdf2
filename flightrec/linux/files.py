"""Reads the small files of /sys and /proc, which can vanish at any moment."""

import glob
import os
from pathlib import Path


def attribute(path: Path) -> str | None:
    try:
        return path.read_text(errors="backslashreplace").strip()
    except OSError:
        return None


def link_target(link: Path | str) -> str:
    """Gives where a symbolic link points, or nothing if it cannot be read."""
    try:
        return os.readlink(link)
    except OSError:
        return ""


def matching(directory: Path, pattern: str) -> list[Path]:
    """Lists the paths in order. Python 3.11's Path.glob() would raise if a directory vanished."""
    return sorted(directory / name for name in glob.iglob(pattern, root_dir=directory))
