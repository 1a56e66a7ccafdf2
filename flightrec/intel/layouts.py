"""Describes where the fields of a command, structure or register are, and how each is read."""

import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from .model import Field

# A reader makes a field from its name and its bits.
Reader = Callable[[str, int], Field]


class Slot(NamedTuple):
    start: int
    width: int
    name: str
    read: Reader


class Repeat(NamedTuple):
    start: int
    # The width of one element.
    width: int
    # 0 for as many as there is room for.
    times: int
    members: "tuple[Slot | Repeat, ...]"


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    # In dwords, without what can repeat.
    length: int
    members: tuple[Slot | Repeat, ...] = field(repr=False)

    def fields(self, data: bytes) -> tuple[Field, ...]:
        return _cached_fields(self, data)

    def unpack(self, bits: int, width: int) -> tuple[Field, ...]:
        return tuple(_fields(self.members, bits, width, ""))


@lru_cache(maxsize=2048)
def _cached_fields(layout: Layout, data: bytes) -> tuple[Field, ...]:
    return layout.unpack(int.from_bytes(data, "little"), len(data) * 8)


def _fields(
    members: tuple[Slot | Repeat, ...], bits: int, width: int, index: str
) -> Iterator[Field]:
    for member in members:
        if member.start >= width:
            continue
        if isinstance(member, Slot):
            yield member.read(member.name + index, bits >> member.start & (1 << member.width) - 1)
            continue
        end = min(width, member.start + member.times * member.width) if member.times else width
        for number, start in enumerate(range(member.start, end, member.width)):
            room = min(width - start, member.width)
            element = bits >> start & (1 << room) - 1
            yield from _fields(member.members, element, room, f"{index}[{number}]")


def number(labels: Mapping[int, str]) -> Reader:
    return lambda name, bits: Field(name, bits, labels.get(bits))


def boolean(name: str, bits: int) -> Field:
    return Field(name, bool(bits))


def floating(name: str, bits: int) -> Field:
    # Nine digits tell any two of these apart, and more would be noise.
    (value,) = struct.unpack("<f", struct.pack("<I", bits & 0xFFFFFFFF))
    return Field(name, float(f"{value:.9g}"))


def signed(width: int) -> Reader:
    return lambda name, bits: Field(name, _extended(bits, width))


def fixed_point(width: int, fraction: int, *, is_signed: bool) -> Reader:
    return lambda name, bits: Field(
        name, (_extended(bits, width) if is_signed else bits) / (1 << fraction)
    )


def address(start: int, labels: Mapping[int, str]) -> Reader:
    """Makes a reader of an address. The bits below it in its dword are alignment, and read as 0."""
    shift = start % 32
    return lambda name, bits: Field(name, bits << shift, labels.get(bits << shift), True)


def nested(layout: Layout, width: int) -> Reader:
    return lambda name, bits: Field(name, layout.unpack(bits, width), layout.name)


def _extended(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width)


def values(fields: tuple[Field, ...]) -> dict[str, int]:
    """Collects integer and boolean fields by name, nested ones too. An outer field wins a clash."""
    found: dict[str, int] = {}
    for member in fields:
        if isinstance(member.value, tuple):
            found = values(member.value) | found
        elif isinstance(member.value, int):
            found[member.name] = member.value
    return found
