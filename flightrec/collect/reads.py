"""Describes a file that a driver fills, and whose reader it can keep waiting for good."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Read:
    # Of its section in a report. Reads with one title share a section, each after its file's name.
    title: str
    path: Path
    # "binary" is kept for `export` as a file, "words" fills lines, and "edid" is shown in hex.
    # "live" is text that must be taken in one read.
    form: Literal["text", "words", "binary", "edid", "live"] = "text"
