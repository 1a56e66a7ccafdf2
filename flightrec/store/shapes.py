"""Checks that stored JSON has the shape that its readers rely on."""

import json
import types
import typing
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict

_hints = cache(typing.get_type_hints)


class _Gpu(TypedDict):
    device: str
    driver: str | None
    card: NotRequired[str | None]
    pci_id: NotRequired[str | None]


class _Private(TypedDict, total=False):
    hosts: list[str]
    users: list[str]
    homes: list[str]
    serials: list[str]
    uuids: list[str]


class System(TypedDict):
    """What system.describe() gives, or gave in an earlier release."""

    kernel: str
    distribution: str | None
    command_line: str | None
    drm_debug: str | None
    gpus: list[_Gpu]
    connectors: dict[str, str | None]
    host_name: NotRequired[str]
    taint: NotRequired[str]
    machine: NotRequired[str | None]
    bios: NotRequired[str | None]
    module_options: NotRequired[list[str]]
    private: NotRequired[_Private]


def read_json(path: Path, shape: Any) -> Any:
    """Returns a file's JSON. Raises OSError, or ValueError with what is wrong with the file."""
    return parse_json(path.read_bytes(), shape)


def parse_json(data: bytes, shape: Any) -> Any:
    if not data:
        raise ValueError("the file is empty")
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        raise ValueError("the file is damaged") from None
    if not fits(value, shape):
        raise ValueError("the file is damaged: it is not what flightrec wrote")
    return value


def reason(error: Exception) -> str:
    """Says why a file could not be read, without its path."""
    return str(error.strerror if isinstance(error, OSError) else error)


def fits(value: Any, shape: Any) -> bool:
    """Says whether a JSON value has the type that the annotation `shape` describes.

    An object may have keys that the shape does not know. One that stands for a dataclass
    may lack any of its fields, but not all.
    """
    origin, parts = typing.get_origin(shape), typing.get_args(shape)
    if shape in (Any, object):
        return True
    if shape is int:
        return type(value) is int and abs(value) < 2**64
    if shape is float:
        return type(value) in (int, float) and abs(value) < 2**64
    if origin in (types.UnionType, typing.Union):
        return any(fits(value, part) for part in parts)
    if origin is list:
        return type(value) is list and all(fits(item, parts[0]) for item in value)
    if origin is dict:
        return type(value) is dict and all(fits(item, parts[1]) for item in value.values())
    if origin is tuple or hasattr(shape, "_fields"):
        parts = parts or tuple(_hints(shape).values())
        return type(value) is list and len(value) == len(parts) and all(map(fits, value, parts))
    if typing.is_typeddict(shape) or is_dataclass(shape):
        if type(value) is not dict or not getattr(shape, "__required_keys__", set()) <= set(value):
            return False
        known = [(value[key], part) for key, part in _hints(shape).items() if key in value]
        return bool(known) and all(fits(*pair) for pair in known)
    return type(value) is shape
