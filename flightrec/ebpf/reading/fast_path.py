"""Renders the commonest messages with Python's own % operator, several times faster.

That covers integers, strings and plain pointers where both printfs agree. Everything else,
and every value that needs a mark, is left to printf.py.
"""

import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass

from ..layout import MAX_STRING_BYTES, Kind
from .pointers import render_pointer
from .printf import BITS, CONVERSION
from .values import Context, Spec

_SIGNED_CODES = {8: "b3x", 16: "h2x", 32: "i", 64: "q"}


@dataclass(frozen=True)
class FastPath:
    template: bytes
    # The runs of integers that end in a string, and the last run.
    before_strings: list[struct.Struct]
    rest: struct.Struct
    pointer_indexes: list[int]
    pointer_text: Callable[[int], bytes]

    def render(self, values: bytes) -> bytes | None:
        arguments: list[int | bytes] = []
        at = 0
        try:
            for run in self.before_strings:
                *integers, length = run.unpack_from(values, at)
                if length > MAX_STRING_BYTES:
                    return None
                start = at + run.size
                at = start + length
                arguments += integers
                arguments.append(values[start:at])
            arguments += self.rest.unpack_from(values, at)
        except struct.error:
            return None
        for index in self.pointer_indexes:
            arguments[index] = self.pointer_text(int(arguments[index]))
        return self.template % tuple(arguments)


@functools.cache
def _pointer_text(key: bytes) -> Callable[[int], bytes]:
    @functools.lru_cache(maxsize=4096)
    def text(address: int) -> bytes:
        return render_pointer("", Spec(), address, Context(key)).encode()

    return text


def fast_path_for(text: str, kinds: bytes, context: Context) -> FastPath | None:
    template, runs, pointers, expected, position = "", ["<"], [], [], 0
    for match in CONVERSION.finditer(text):
        template += text[position : match.start()]
        position = match.end()
        flags, width, precision, length, letter = match.groups("")
        fields = flags + width + (f".{precision}" if precision else "")
        if "*" in fields or len(width) > 3 or len(precision) > 3:
            return None
        if letter == "%":
            template += "%%"
        elif letter == "s":
            template += f"%{fields}s"
            runs[-1] += "B"
            runs.append("<")
            expected.append(Kind.STRING)
        elif letter == "p" and not fields:
            template += "%s"
            # The first format kept all of a pointer.
            is_whole = kinds[len(expected) :][:1] == bytes([Kind.LONG])
            runs[-1] += "Q" if is_whole else "i"
            pointers.append(len(expected))
            expected.append(Kind.LONG if is_whole else Kind.POINTER)
        elif letter in ("d", "i", "u", "x", "X") and not set(flags) & set("+ "):
            bits = BITS.get(length, 64)
            code = _SIGNED_CODES[bits]
            template += f"%{fields}{letter}"
            runs[-1] += code if letter in "di" else code.capitalize()
            expected.append(Kind.LONG if bits == 64 else Kind.INT)
        else:
            return None
    if bytes(expected) != kinds:
        return None
    *before_strings, rest = map(struct.Struct, runs)
    encoded = (template + text[position:]).encode("latin-1")
    return FastPath(encoded, before_strings, rest, pointers, _pointer_text(context.pointer_key))
