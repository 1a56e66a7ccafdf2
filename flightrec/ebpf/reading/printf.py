"""Imitates the kernel's printf (lib/vsprintf.c) on arguments that were captured earlier."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat

from ..layout import MAX_STRING_BYTES
from .pointers import render_pointer
from .values import CUT, NOT_CAPTURED, Argument, Context, Spec, not_understood, signed

CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|[0-9]*)(?:\.(?P<precision>\*|[0-9]*))?"
    r"(?P<length>hh|ll|[hHlLzt]|)(?P<type>p[0-9A-Za-z]*|[diouxXcs%]|)"
)
BITS = {"": 32, "h": 16, "hh": 8, "H": 8}
# printk cuts a line at about this length, so a wider field is a bug or an attack.
_WIDEST_FIELD = 1024

_Render = Callable[[Spec, Argument], str]
_Converter = Callable[[Iterator[Argument]], str]


class Format:
    """A format string is parsed once, and then renders any number of messages."""

    def __init__(self, text: str, context: Context) -> None:
        self._converters: list[_Converter] = []
        literals, position = [""], 0
        for match in CONVERSION.finditer(text):
            literals[-1] += text[position : match.start()]
            position = match.end()
            if match["type"] == "%" and "*" not in match[0]:
                literals[-1] += "%"
            elif match["type"]:
                self._converters.append(_converter(match, context))
                literals.append("")
            else:
                # The kernel stops here, as it cannot know which arguments come next.
                literals[-1] += not_understood(text[match.start() :].rstrip("\n"))
                position = len(text)
                break
        literals[-1] += text[position:]
        self._template = "%s".join(literal.replace("%", "%%") for literal in literals)

    def render(self, arguments: Iterable[Argument]) -> str:
        remaining = chain(arguments, repeat(None))
        return self._template % tuple([convert(remaining) for convert in self._converters])


def _converter(match: re.Match[str], context: Context) -> _Converter:
    conversion, width, precision = match.group("type", "width", "precision")
    render = _renderer(conversion, BITS.get(match["length"], 64), context)
    written = Spec(match["flags"], _field(width), _field(precision))
    if "*" not in (width, precision):
        return lambda arguments: render(written, next(arguments))

    def convert(arguments: Iterator[Argument]) -> str:
        spec = written
        if width == "*":
            given = _star(next(arguments))
            spec = spec._replace(flags=spec.flags + "-" * (given < 0), width=abs(given))
        if precision == "*":
            spec = spec._replace(precision=max(_star(next(arguments)), 0))
        # Of a "%*%", the kernel consumes only the stars' arguments.
        return "%" if conversion == "%" else render(spec, next(arguments))

    return convert


def _field(digits: str | None) -> int:
    return min(int(digits), _WIDEST_FIELD) if digits and digits != "*" else -1


def _star(argument: Argument) -> int:
    given = signed(argument, 32) if isinstance(argument, int) else 0
    return max(-_WIDEST_FIELD, min(given, _WIDEST_FIELD))


def _renderer(conversion: str, bits: int, context: Context) -> _Render:
    if conversion == "s":
        return _string
    if conversion == "c":
        return _character
    if conversion[0] == "p":
        return lambda spec, argument: render_pointer(conversion[1:], spec, argument, context)

    def integer(spec: Spec, argument: Argument) -> str:
        if not isinstance(argument, int):
            return NOT_CAPTURED
        value = signed(argument, bits) if conversion in "di" else argument & (1 << bits) - 1
        return spec.number(value, conversion)

    return integer


def _character(spec: Spec, argument: Argument) -> str:
    return spec.pad(chr(argument & 0xFF)) if isinstance(argument, int) else NOT_CAPTURED


def _string(spec: Spec, argument: Argument) -> str:
    if not isinstance(argument, bytes):
        return spec.absent(argument)
    text = argument.decode("latin-1")
    if len(text) > MAX_STRING_BYTES and not 0 <= spec.precision <= len(text):
        return text[:MAX_STRING_BYTES] + CUT
    return spec.string(text)
