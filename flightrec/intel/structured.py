"""Turns commands and state into JSON. Equal fields share their dicts, so do not change those."""

import math
import struct
from collections.abc import Callable
from typing import TypedDict

from ..model import Json
from .identity_cache import by_identity
from .model import Command, Field, Setting, Shader, State


class FieldsJson(TypedDict):
    fields: dict[str, object]
    labels: dict[str, str]


class CommandJson(FieldsJson):
    address: int
    name: str | None
    dwords: list[int]
    level: int


class ShaderJson(TypedDict):
    stage: str
    address: int
    bytes: int
    whole: bool
    lines: list[str]


def dwords_of(command: Command) -> list[int]:
    return list(struct.unpack_from(f"<{len(command.data) // 4}I", command.data))


@by_identity
def fields_json(fields: tuple[Field, ...]) -> FieldsJson:
    """Returns the values and their labels. A label within a structure is under "Outer.Inner"."""
    values: dict[str, object] = {}
    labels: dict[str, str] = {}
    for field in fields:
        name, repeat = field.name, 1
        # genxml uses some names twice in one command.
        while name in values:
            repeat += 1
            name = f"{field.name} #{repeat}"
        if field.label:
            labels[name] = field.label
        if isinstance(field.value, tuple):
            inner = fields_json(field.value)
            values[name] = inner["fields"]
            labels.update((f"{name}.{key}", label) for key, label in inner["labels"].items())
        elif isinstance(field.value, float) and not math.isfinite(field.value):
            values[name] = str(field.value)
        else:
            values[name] = field.value
    return {"fields": values, "labels": labels}


def command_json(command: Command) -> CommandJson:
    return {
        "address": command.address,
        "name": command.name,
        "dwords": dwords_of(command),
        "level": command.level,
        **fields_json(command.fields),
    }


def setting_json(setting: Setting) -> Json:
    return {**command_json(setting.command), "batch": setting.batch}


def shader_json(shader: Shader, disassemble: Callable[[bytes], list[str]]) -> ShaderJson:
    return {
        "stage": shader.stage,
        "address": shader.address,
        "bytes": len(shader.code),
        "whole": shader.is_whole,
        "lines": disassemble(shader.code),
    }


def state_json(state: State, disassemble: Callable[[bytes], list[str]]) -> Json:
    return {
        "pipeline": [setting_json(setting) for setting in state.pipeline],
        "indirect": [
            {"role": role, "name": name, "address": address, **fields_json(fields)}
            for role, name, address, fields in state.indirect
        ],
        "shaders": [shader_json(shader, disassemble) for shader in state.shaders],
        "missing": list(state.missing),
    }
