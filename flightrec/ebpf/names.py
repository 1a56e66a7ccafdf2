"""Looks up the names of KMS objects and properties in the kernel's memory.

Asking the card itself would wake it, and could make the daemon its master.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from .layout import IDR_LEVELS
from .memory import KernelMemory

# From include/uapi/drm/drm_mode.h.
_NAMED_OBJECTS = {0xCCCCCCCC: "crtc", 0xC0C0C0C0: "connector", 0xEEEEEEEE: "plane"}
_PROPERTY = 0xB0B0B0B0
RANGE, ENUM, BLOB, BITMASK, OBJECT, SIGNED_RANGE = 1 << 1, 1 << 3, 1 << 4, 1 << 5, 1 << 6, 2 << 6
_TYPE_BITS = RANGE | ENUM | BLOB | BITMASK | 0xFFC0
_TAG_BITS, _NODE_TAG, _SLOT_BITS = 3, 2, 63


@dataclass(frozen=True)
class Definition:
    """Describes a property."""

    name: str
    type: int = 0
    # The least and the greatest value of a range.
    limits: tuple[int, ...] = ()
    # By value, or for a bitmask by bit.
    enums: dict[int, str] = field(default_factory=dict)


class Names:
    """Names what one card has. Without BTF, everything goes by its ID."""

    def __init__(self, kernel: KernelMemory, device: int) -> None:
        self._kernel, self._read, self._device = kernel, kernel.member, device
        self._definitions: dict[int, Definition] = {}

    def card(self) -> str | None:
        return self._kernel.card(self._device)

    def object(self, number: int) -> str:
        with suppress(KeyError):
            base, object_type = self._find(number)
            kind = _NAMED_OBJECTS[object_type]
            name = self._read(base - self._kernel.offset(f"drm_{kind}.base"), f"drm_{kind}.name")
            return f"[{kind.upper()}:{number}:{self._kernel.string(name)}]"
        return f"[OBJECT:{number}]"

    def definition(self, number: int) -> Definition:
        """Remembers it, since a property lasts as long as its card."""
        with suppress(KeyError):
            if number not in self._definitions and (found := self._find(number))[1] == _PROPERTY:
                address = found[0] - self._kernel.offset("drm_property.base")
                self._definitions[number] = self._definition_at(address)
        return self._definitions.get(number) or Definition(f"property {number}")

    def _definition_at(self, address: int) -> Definition:
        kernel, read = self._kernel, self._read
        kind = read(address, "drm_property.flags", 4) & _TYPE_BITS
        values = read(address, "drm_property.values")
        is_range = kind in (RANGE, SIGNED_RANGE)
        limits = (kernel.number(values), kernel.number(values + 8)) if is_range else ()
        enums, head = {}, address + kernel.offset("drm_property.enum_list")
        for entry in kernel.entries(head, "drm_property_enum.head"):
            name = kernel.string(entry + kernel.offset("drm_property_enum.name"))
            enums[read(entry, "drm_property_enum.value")] = name
        name = kernel.string(address + kernel.offset("drm_property.name"))
        return Definition(name, kind, limits, enums)

    def _find(self, number: int) -> tuple[int, int]:
        """Gives the address and the type of a struct drm_mode_object, as idr_find() would."""
        kernel, read = self._kernel, self._read
        config = self._device + kernel.offset("drm_device.mode_config")
        idr = config + kernel.offset("drm_mode_config.object_idr")
        entry, index = read(idr, "xarray.xa_head"), number - read(idr, "idr.idr_base", 4)
        for _ in range(IDR_LEVELS):
            if entry & _TAG_BITS == _NODE_TAG:
                node = entry - _NODE_TAG
                slot = index >> read(node, "xa_node.shift", 1) & _SLOT_BITS
                entry = read(node + 8 * slot, "xa_node.slots")
        # It begins with its ID and its type.
        object_type, found = divmod(kernel.number(entry), 2**32)
        return entry, object_type if found == number else 0
