"""Builds one generation's commands, structures and registers from genxml in any of its forms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from ..errors import FlightrecError
from . import genxml, layouts, ring_commands
from .devices import generation_name
from .layouts import Layout, Reader, Repeat, Slot

_GRAPHICS_PIPELINE = 3
# Above this, the defaults in a command's first dword are its opcode.
_LOWEST_OPCODE_BIT = 16
_LENGTH = "DWord Length"
_WIDEST_FIELD = 1 << 20

_Elements = dict[tuple[str, str], Element]


@dataclass(frozen=True, eq=False)
class Instruction:
    layout: Layout
    engines: frozenset[str]
    # The bits of the header that make it this command, and those that it usually has too.
    opcode: tuple[int, int]
    variant: tuple[int, int]
    length_mask: int
    bias: int

    def dwords(self, header: int) -> int:
        return max((header & self.length_mask) + self.bias, 1)


class Definitions:
    def __init__(self, generation: int, elements: _Elements) -> None:
        self.generation, self._elements = generation, elements
        self.register_names = {
            _number(element, "num"): name
            for (tag, name), element in elements.items()
            if tag == "register"
        }
        self._layouts: dict[tuple[str, str], Layout] = {}
        self._instructions = [
            self._instruction(element)
            for (tag, _), element in elements.items()
            if tag == "instruction"
        ]
        # Built now, so that a fault in the XML shows while it is loaded.
        for tag, name in elements:
            if tag in ("struct", "register"):
                self._layout(tag, name)
        self.instruction = lru_cache(maxsize=4096)(self._match)

    @classmethod
    def none(cls, generation: int) -> "Definitions":
        return cls(generation, {})

    def structure(self, name: str) -> Layout | None:
        return self._layouts.get(("struct", name))

    def register(self, name: str) -> Layout | None:
        return self._layouts.get(("register", name))

    def _match(self, header: int, engine: str) -> Instruction | None:
        def fit(candidate: Instruction) -> tuple[bool, bool, int, int]:
            mask, bits = candidate.variant
            is_variant = header & mask == bits
            specific = candidate.opcode[0].bit_count(), mask.bit_count()
            return engine in candidate.engines, is_variant, *specific

        found = [i for i in self._instructions if header & i.opcode[0] == i.opcode[1]]
        # Media and 3D commands share opcodes. Of other kinds, genxml's engines are incomplete.
        if header >> 29 == _GRAPHICS_PIPELINE:
            side = "video" if engine == "video" else "render"
            found = [i for i in found if i.engines & {side, engine}]
        return max(found, key=fit, default=None)

    def _instruction(self, element: Element) -> Instruction:
        opcode, variant, length_mask = [0, 0], [0, 0], 0
        for member in element.findall("field"):
            start, width = _span(member)
            if member.get("name") == _LENGTH:
                length_mask = (1 << width) - 1
            elif start + width <= 32 and "default" in member.attrib:
                pattern = opcode if start >= _LOWEST_OPCODE_BIT else variant
                pattern[0] |= (1 << width) - 1 << start
                pattern[1] |= _number(member, "default") << start
        layout = self._layout("instruction", element.attrib["name"])
        engines = frozenset(element.get("engine", "render|blitter|video|compute").split("|"))
        bias = _number(element, "bias") if length_mask else layout.length
        # One without an opcode would match anything.
        pattern = opcode if opcode[0] else [0, 1]
        return Instruction(
            layout, engines, (pattern[0], pattern[1]), (variant[0], variant[1]), length_mask, bias
        )

    def _layout(self, tag: str, name: str) -> Layout:
        if (tag, name) not in self._layouts:
            element = self._elements[tag, name]
            members = sorted(self._members(element), key=lambda member: member.start)
            self._layouts[tag, name] = Layout(name, _number(element, "length"), tuple(members))
        return self._layouts[tag, name]

    def _members(self, parent: Element) -> Iterator[Slot | Repeat]:
        names: set[str] = set()
        end = 0
        for element in parent:
            if element.tag == "group":
                start = _number(element, "start") + _number(element, "offset_bits")
                start += 32 * _number(element, "dword")
                size, members = _number(element, "size"), tuple(self._members(element))
                times = _number(element, "count")
                # On gen 8, MI_LOAD_REGISTER_IMM's further pairs are said to overlap its first.
                yield Repeat(start if times else max(start, end), max(size, 1), times, members)
            elif element.tag == "field" and _is_shown(element, parent):
                start, width = _span(element)
                name = element.attrib["name"]
                name += f" (bit {start})" if name in names else ""
                names.add(name)
                end = max(end, start + width)
                yield Slot(start, width, name, self._reader(element, start, width))

    def _reader(self, element: Element, start: int, width: int) -> Reader:
        kind = element.get("type", "uint")
        if kind in ("bool", "mbo"):
            return layouts.boolean
        if kind == "float":
            return layouts.floating
        if kind == "int":
            return layouts.signed(width)
        if kind in ("address", "offset"):
            is_register = re.search("Register (Offset|Address)$", element.attrib["name"])
            return layouts.address(start, self.register_names if is_register else {})
        if match := re.fullmatch(r"([us])[0-9]+\.([0-9]{1,2})", kind):
            return layouts.fixed_point(width, int(match[2]), is_signed=match[1] == "s")
        if ("struct", kind) in self._elements:
            return layouts.nested(self._layout("struct", kind), width)
        values = self._elements.get(("enum", kind), element).findall("value")
        return layouts.number({_number(v, "value"): v.attrib["name"] for v in reversed(values)})


def _is_shown(element: Element, parent: Element) -> bool:
    start, width = _span(element)
    is_in_header = parent.tag == "instruction" and _LOWEST_OPCODE_BIT <= start <= 32 - width
    return "name" in element.attrib and not (is_in_header and "default" in element.attrib)


def _span(element: Element) -> tuple[int, int]:
    """Returns a field's first bit and its width. Mesa 26 counts from the field's dword."""
    if "bits" in element.attrib:
        end, start = (
            int(n) + 32 * _number(element, "dword") for n in element.attrib["bits"].split(":")
        )
    else:
        start, end = int(element.attrib["start"]), int(element.attrib["end"])
    if not 0 <= start <= end < _WIDEST_FIELD:
        raise ValueError(f"the field {element.get('name')} has bits {start} to {end}")
    return start, end - start + 1


def _number(element: Element, attribute: str) -> int:
    text = element.get(attribute, "0")
    return int(text, 16 if text.lower().startswith("0x") else 10)


@cache
def load(generation: int, directory: Path | None = None) -> Definitions:
    """Loads definitions from the installed Mesa, or from the named directory or driver."""
    name = generation_name(generation)
    for source in [genxml.named(directory)] if directory else genxml.installed():
        if generation in source.documents:
            try:
                elements = ring_commands.as_genxml() | _merged(source.documents, generation)
                return Definitions(generation, elements)
            except (ParseError, ValueError, KeyError, RecursionError) as error:
                reason = f"{error} is missing" if isinstance(error, KeyError) else error
                cause = f"cannot understand the genxml of gen {name} in {source.name}: {reason}"
                raise FlightrecError(cause, genxml.REMEDY) from None
    where = directory or "the Mesa that is installed, if any,"
    raise FlightrecError(f"{where} does not describe gen {name}", genxml.REMEDY)


def _merged(documents: dict[int, bytes], generation: int) -> _Elements:
    """Resolves imports: from Mesa 25, a generation lists only how it differs from the last."""
    elements: _Elements = {}
    for element in fromstring(documents[generation]):
        name = element.get("name", "")
        if element.tag != "import":
            elements[element.tag, name] = element
        elif (parent := _imported(name)) < generation and parent in documents:
            excluded = {exclusion.get("name") for exclusion in element}
            inherited = _merged(documents, parent).items()
            elements = {key: e for key, e in inherited if key[1] not in excluded} | elements
        else:
            raise KeyError(name)
    return elements


def _imported(file: str) -> int:
    """Returns the generation of a file such as gen9.xml, gen90.xml, gen125.xml or xe2.xml."""
    if not (match := re.fullmatch(r"(gen|xe)([0-9]{1,3})(p?)\.xml", file)):
        raise KeyError(file)
    number = int(match[2])
    if match[1] == "xe":
        return number * 100 + 50 * bool(match[3])
    return number if number >= 40 else number * 10
