"""Reads the daemon's settings: defaults, then an optional TOML file, then the command line."""

import os
import shlex
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import mask as masks
from .errors import FlightrecError, explaining
from .units import KIB, MIB, format_size, parse_seconds, parse_size

DEFAULT_PATH = Path("/etc/flightrec.toml")
BACKENDS = ("auto", "ebpf", "tracefs", "kmsg")
SMALLEST_RING, LARGEST_RING = 256 * KIB, 256 * MIB
_LARGEST_FILE = 64 * KIB


@dataclass(frozen=True)
class Config:
    backend: str = "auto"
    mask: int = masks.DEFAULT
    size: int = 8 * MIB
    state_dir: Path = Path("/var/lib/flightrec")
    release_dumps: bool = True
    max_store: int = 1024 * MIB
    max_age: float = 90 * 86400
    checkpoints: bool = True
    activity: bool = True
    on_incident: tuple[str, ...] = ()
    event_class_mask: int | None = None


def _backend(value: object) -> str:
    if value not in BACKENDS:
        raise FlightrecError(f"{value!r} is not a backend", f"Use one of: {', '.join(BACKENDS)}.")
    return str(value)


def _mask(value: object) -> int:
    mask = masks.parse_mask(",".join(map(str, value)) if isinstance(value, list) else str(value))
    if mask == masks.FULL:
        raise FlightrecError(
            "the mask `full` is only for a while", "Use `all` here, or run: flightrec mask full"
        )
    return mask


def _bits(value: object) -> int:
    if type(value) is not int or not 0 <= value < 1 << 32:
        raise FlightrecError(f"{value!r} is not a 32-bit number", "Write it like 0x30, unquoted.")
    return value


def _size(value: object) -> int:
    size = parse_size(str(value))
    if not SMALLEST_RING <= size <= LARGEST_RING:
        raise FlightrecError(
            f"a ring cannot be {format_size(size)}",
            f"Give a size from {format_size(SMALLEST_RING)} to {format_size(LARGEST_RING)}, "
            "like 8M.",
        )
    return size


def _store_size(value: object) -> int:
    if (size := parse_size(str(value))) < MIB:
        raise FlightrecError(f"{format_size(size)} holds no incident", 'Write it like "1G".')
    return size


def _age(value: object) -> float:
    if not 3600 <= (seconds := parse_seconds(str(value))) <= 36500 * 86400:
        raise FlightrecError(f"{value!r} is not from an hour to a century", 'Write it like "90d".')
    return seconds


def _directory(value: object) -> Path:
    if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
        raise FlightrecError(f"{value!r} is not an absolute path", "Start it with a slash.")
    return Path(value)


def _command(value: object) -> tuple[str, ...]:
    with suppress(ValueError):
        words = shlex.split(value) if isinstance(value, str) else value
        is_text = isinstance(words, list) and all(
            isinstance(w, str) and "\0" not in w for w in words
        )
        if isinstance(words, list) and is_text and (not words or words[0].startswith("/")):
            return tuple(words)
    raise FlightrecError(
        f"{value!r} is not a command with an absolute path",
        'Write it like ["/usr/local/bin/upload", "--quiet"].',
    )


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise FlightrecError(f"{value!r} is not a switch", "Write true or false, without quotes.")
    return value


_PARSERS: dict[str, Callable[[object], Any]] = {
    "backend": _backend,
    "mask": _mask,
    "size": _size,
    "state_dir": _directory,
    "release_dumps": _switch,
    "max_store": _store_size,
    "max_age": _age,
    "checkpoints": _switch,
    "activity": _switch,
    "on_incident": _command,
    "event_class_mask": _bits,
}


def load(path: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """Reads the settings. The default file may be absent, but one that is named must exist."""
    settings = {}
    if path or DEFAULT_PATH.exists():
        settings = _from_file(path or DEFAULT_PATH)
    settings |= {key: _PARSERS[key](value) for key, value in (flags or {}).items()}
    return Config(**settings)


def _from_file(path: Path) -> dict[str, Any]:
    settings = {}
    for key, value in _read_toml(path).items():
        if key not in _PARSERS:
            raise FlightrecError(
                f"{path}: there is no setting {key!r}", f"The settings are {', '.join(_PARSERS)}."
            )
        try:
            settings[key] = _PARSERS[key](value)
        except FlightrecError as error:
            raise FlightrecError(f"{path}: {key}: {error.cause}", error.remedy) from None
    status = path.stat()
    if settings.get("on_incident") and (
        status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022
    ):
        raise FlightrecError(
            f"{path} names a command to run, and others can write to it",
            "Give it to root with `chown root:`, and protect it with `chmod go-w`.",
        )
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    unreadable = explaining(f"cannot read {path}", "Check the path and its permissions.")
    try:
        with unreadable, path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
        if len(text) > _LARGEST_FILE:
            raise FlightrecError(
                f"{path} is larger than {format_size(_LARGEST_FILE)}",
                "Check that it is flightrec's configuration.",
            )
        # Text copied from a web page has no-break spaces.
        return tomllib.loads(text.replace("\xa0", " "))
    except UnicodeDecodeError:
        raise FlightrecError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise FlightrecError(
            f"{path} is not valid TOML: {error}", 'Write one setting a line, like: size = "8M"'
        ) from None
