"""Finds the buffers that are older than the probes, by every framebuffer and open file's handle.

It takes no lock, so anything that it reads may be stale. The probe checks each object again.
"""

import os
import struct
from collections.abc import Iterator, Mapping
from itertools import islice

from ..ebpf import loader
from ..ebpf.layout import Map
from ..ebpf.tables import MOST_BUFFERS, PEEK_BYTES, Header, Maintenance
from .offsets import FOR_EXISTING_BUFFERS

# Both begin with an xarray.
_MINORS = (b"drm_minors_xa", b"drm_minors_idr")
_MOST_MINORS, _LONGEST_LIST, _MOST_LEVELS, _MOST_PLANES = 256, 4096, 4, 4
_INTERNAL_MASK, _INTERNAL = 3, 2
_SMALLEST_NODE = 4096


class ExistingBuffers:
    def __init__(self, header: Header, maintenance: int, offsets: Mapping[str, int]) -> None:
        self._header, self._maintenance, self._at = header, maintenance, offsets

    def adopt(self, find_symbol: bytes, tables: int) -> bool:
        """Returns whether this kernel allows it."""
        if not self._at.keys() >= set(FOR_EXISTING_BUFFERS):
            return False
        if not (minors := self._find_minors(find_symbol, tables)):
            return False
        found = islice(self._entries(minors), _MOST_MINORS)
        for device in {self._word(minor + self._at["drm_minor.dev"]) for minor in found}:
            for gem_object in set(islice(self._objects(device), 2 * MOST_BUFFERS)):
                loader.run(self._maintenance, Maintenance.ADOPT, gem_object, device)
        return True

    def _find_minors(self, code: bytes, tables: int) -> int:
        program = loader.load(loader.SYSCALL, "find_symbol", code, {Map.TABLES: tables})
        try:
            for name in _MINORS:
                self._header.window[:] = name.ljust(PEEK_BYTES, b"\0")
                if not loader.run(program, 0):
                    return int(struct.unpack_from("Q", self._header.window)[0])
            return 0
        finally:
            os.close(program)

    def _objects(self, device: int) -> Iterator[int]:
        at = self._at
        for files in ("drm_device.filelist", "drm_device.filelist_internal"):
            for file in self._members(device + at[files], "drm_file.lhead"):
                yield from self._entries(file + at["drm_file.object_idr"])
        framebuffers = device + at["drm_device.mode_config"] + at["drm_mode_config.fb_list"]
        for framebuffer in self._members(framebuffers, "drm_framebuffer.head"):
            planes = self._words(framebuffer + at["drm_framebuffer.obj"], 8 * _MOST_PLANES)
            yield from filter(None, planes)

    def _members(self, head: int, link_member: str) -> Iterator[int]:
        link = head
        for _ in range(_LONGEST_LIST):
            if (link := self._word(link)) in (head, 0):
                return
            yield link - self._at[link_member]

    def _entries(self, xarray: int) -> Iterator[int]:
        return self._leaves(self._word(xarray + self._at["xarray.xa_head"]), _MOST_LEVELS)

    def _leaves(self, entry: int, levels: int) -> Iterator[int]:
        if entry and not entry & _INTERNAL_MASK:
            yield entry
        elif entry & _INTERNAL_MASK == _INTERNAL and entry > _SMALLEST_NODE and levels:
            for child in self._words(entry - _INTERNAL + self._at["xa_node.slots"], PEEK_BYTES):
                yield from self._leaves(child, levels - 1)

    def _word(self, address: int) -> int:
        return next(iter(self._words(address, 8)), 0)

    def _words(self, address: int, size: int) -> tuple[int, ...]:
        if loader.run(self._maintenance, Maintenance.PEEK, address % 2**64, size):
            return ()
        return struct.unpack_from(f"{size // 8}Q", self._header.window)
