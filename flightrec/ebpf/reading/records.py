"""Turns a record into the line that dmesg would show. bpf/arguments.h is the writer."""

from dataclasses import dataclass

from ..layout import MAX_ARGUMENTS, SITE_ALIGNMENT, SITE_HEADER, Kind, Site, Value
from .fast_path import FastPath, fast_path_for
from .pointers import symbol
from .printf import Format
from .values import CUT, UNREADABLE, Argument, Context, Node, Spec

_FIRST_STATUS = min(status.value for status in Value)
_INTEGER_BYTES = {Kind.INT.value: 4, Kind.LONG.value: 8, Kind.POINTER.value: 4}


@dataclass(frozen=True)
class _CallSite:
    device: str
    tag: str
    format: Format
    kinds: bytes
    flags: int
    fast_path: FastPath | None


class _Payload:
    """Reads a record's values in turn. Past the end, every value is None."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def integer(self, size: int) -> int | None:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            return None
        return int.from_bytes(self._data[start : self._at], "little", signed=True)

    def pointee(self) -> bytes | Value | None:
        if self._at >= len(self._data):
            return None
        length = self._data[self._at]
        self._at += 1
        if length >= _FIRST_STATUS:
            return Value(length)
        self._at += length
        return self._data[self._at - length : self._at]

    def arguments(self, kinds: bytes) -> list[Argument]:
        return [
            self.integer(_INTEGER_BYTES[kind]) if kind in _INTEGER_BYTES else self.pointee()
            for kind in kinds
        ]

    def node(self) -> Node | None:
        compatible, names = self.pointee(), []
        while (name := self.pointee()) not in (None, Value.NULL):
            names.append(name.decode("latin-1") if isinstance(name, bytes) else UNREADABLE)
        if compatible is None or name is None:
            return None
        return Node(compatible, names[::-1])


class Decoder:
    def __init__(self, sites: memoryview, context: Context) -> None:
        self._arena = sites
        self._context = context
        self._sites: dict[int, _CallSite] = {}

    def text(self, site_number: int, values: bytes) -> str:
        site = self._sites.get(site_number) or self._site(site_number)
        if site.fast_path and (quick := site.fast_path.render(values)) is not None:
            return quick.decode(errors="backslashreplace").removesuffix("\n")
        payload = _Payload(values)
        head = [site.tag] if site.tag else []
        if site.flags & Site.PREFIXED:
            prefix = payload.pointee()
            if prefix is not Value.NULL or site.flags & Site.UNTAGGED:
                head.append(
                    prefix.decode("latin-1") if isinstance(prefix, bytes) else Spec().absent(prefix)
                )
        line = " ".join([*head, self._message(site, payload)]).removesuffix("\n")
        return line if line.isascii() else line.encode("latin-1").decode(errors="backslashreplace")

    def device_of(self, site_number: int) -> str:
        return self._site(site_number).device

    def _message(self, site: _CallSite, payload: _Payload) -> str:
        # Segments were stored breadth first, and each is rendered before the one that holds it.
        segments = [(site, payload.arguments(site.kinds))]
        holes: list[tuple[list[Argument], int]] = []
        for outer, arguments in segments:
            for index, argument in enumerate(arguments):
                if argument is not Value.DEFERRED:
                    continue
                if outer.kinds[index] == Kind.NODE:
                    arguments[index] = payload.node()
                elif number := payload.integer(2):
                    inner = self._site(number & 0xFFFF)
                    segments.append((inner, payload.arguments(inner.kinds)))
                    holes.append((arguments, index))
        for holder, index in reversed(holes):
            inner, arguments = segments.pop()
            holder[index] = inner.format.render(arguments)
        return site.format.render(segments[0][1])

    def _site(self, number: int) -> _CallSite:
        if number not in self._sites:
            self._sites[number] = self._parse_site(number * SITE_ALIGNMENT)
        return self._sites[number]

    def _parse_site(self, offset: int) -> _CallSite:
        text_bytes, count, flags, kinds = SITE_HEADER.unpack_from(self._arena, offset)
        text = bytes(self._arena[offset + SITE_HEADER.size :][:text_bytes]).decode("latin-1")
        driver, device, caller, format_text, _ = text.split("\0")
        tag = f"[drm:{symbol(caller, self._context)}]" if caller else "[drm]"
        if device:
            tag = f"{driver} {device}: {tag}".lstrip()
        if flags & Site.FORMAT_CUT:
            format_text += CUT
        kinds = kinds[1 : 1 + min(count, MAX_ARGUMENTS)]
        whole_line = f"{tag.replace('%', '%%')} {format_text}"
        return _CallSite(
            device=device,
            tag="" if flags & Site.UNTAGGED else tag,
            format=Format(format_text, self._context),
            kinds=kinds,
            flags=flags,
            fast_path=None if flags else fast_path_for(whole_line, kinds, self._context),
        )
