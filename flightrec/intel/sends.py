"""Counts the surfaces and samplers that a shader kernel uses, from its send instructions.

Commands give those counts only as hints for prefetching, and drivers often leave them zero.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from .shaders import bits_of

_SAMPLER, _RENDER_CACHE = 2, 5
_DATA_PORTS, _LOAD_STORE_CACHES = (4, 9, 10, 12), (13, 15)
_BY_BINDING_TABLE = 3
# Higher indexes stand for stateless, bindless and local memory.
_MOST_SURFACES = 240
# The sampler's loads and queries, which use no sampler state.
_WITHOUT_SAMPLER_STATE = (7, 10, 11, 26, 28, 29, 30, 31)


class TableSizes(NamedTuple):
    """These are the fewest entries that each of a shader's tables can have."""

    surfaces: int = 0
    samplers: int = 0
    render_targets: int = 0


@lru_cache(maxsize=64)
def table_sizes(code: bytes, generation: int) -> TableSizes:
    surfaces = samplers = render_targets = 0
    for unit, descriptor, extension in _messages(code, generation):
        index = descriptor & 0xFF
        if unit in _LOAD_STORE_CACHES and generation >= 125:
            index = extension if descriptor >> 29 & 3 == _BY_BINDING_TABLE else _MOST_SURFACES
        elif unit not in (_SAMPLER, _RENDER_CACHE, *_DATA_PORTS):
            continue
        if index < _MOST_SURFACES:
            surfaces = max(surfaces, index + 1)
            if unit == _RENDER_CACHE:
                render_targets = max(render_targets, index + 1)
        if unit == _SAMPLER and descriptor >> 12 & 0x1F not in _WITHOUT_SAMPLER_STATE:
            samplers = max(samplers, (descriptor >> 8 & 0xF) + 1)
    return TableSizes(surfaces, samplers, render_targets)


def _messages(code: bytes, generation: int) -> Iterator[tuple[int, int, int]]:
    """Yields the unit, descriptor and top extended-descriptor byte of each constant send."""
    at = 0
    while at + 16 <= len(code):
        word = int.from_bytes(code[at : at + 16], "little")
        is_compact, opcode = word >> 29 & 1, word & 0x7F
        at += 8 if is_compact else 16
        if is_compact:
            continue
        if generation >= 120:
            if opcode in (0x31, 0x32) and not _bits(word, (48, 48)):
                descriptor = _bits(word, (123, 122), (71, 67), (55, 51), (121, 113), (91, 81))
                extension = _bits(word, (127, 124), (97, 96), (65, 64))
                is_in_register = _bits(word, (49, 49))
                yield _bits(word, (95, 92)), descriptor, 0xFF if is_in_register else extension
        elif _has_constant_descriptor(word, opcode, generation):
            yield _bits(word, (27, 24)), _bits(word, (126, 96)), 0


def _has_constant_descriptor(word: int, opcode: int, generation: int) -> bool:
    if opcode in (0x31, 0x32):
        immediate = 3
        return _bits(word, (90, 89) if generation >= 80 else (43, 42)) == immediate
    return generation >= 90 and opcode in (0x33, 0x34) and not _bits(word, (77, 77))


def _bits(word: int, *spans: tuple[int, int]) -> int:
    """Joins bit ranges, each given as its highest and lowest bit, the most significant first."""
    value = 0
    for high, low in spans:
        value = value << high - low + 1 | bits_of(word, high, low)
    return value
