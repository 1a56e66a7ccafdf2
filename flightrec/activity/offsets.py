"""Finds, in BTF, the offsets of the struct fields that the probes read."""

from ..ebpf.layout import CAST_FUNCTION, WORDS_STRUCTURE
from ..ebpf.loader import MAP_ITERATOR
from ..ebpf.tables import ALL_OFFSETS
from ..linux import btf

# Linux 7.3's names.
_RENAMED = {"drm_atomic_state": "drm_atomic_commit"}
FOR_EXISTING_BUFFERS = (
    *("xarray.xa_head", "xa_node.slots", "drm_minor.dev", "drm_file.lhead", "drm_file.object_idr"),
    *("drm_device.filelist", "drm_device.filelist_internal", "drm_device.mode_config"),
    *("drm_mode_config.fb_list", "drm_framebuffer.head", "drm_framebuffer.obj"),
)
_WANTED = (*ALL_OFFSETS, *FOR_EXISTING_BUFFERS)
_NAMES = {
    *(member_name.partition(".")[0] for member_name in _WANTED),
    *_RENAMED.values(),
    "dma_fence_flag_bits",
    *(CAST_FUNCTION, WORDS_STRUCTURE, MAP_ITERATOR),
}


class Offsets:
    """Gives offsets by their names in tables.OFFSETS. The kernel's own BTF is read only once."""

    def __init__(self) -> None:
        found = btf.find([btf.DIRECTORY / "vmlinux"], _NAMES)
        self._built_in, self.ids = _offsets(found), found.ids

    def of(self, module: str) -> dict[str, int]:
        if not (btf.DIRECTORY / module).exists():
            return self._built_in
        return self._built_in | _offsets(btf.find_in_module(module, _NAMES))


def _offsets(found: btf.Found) -> dict[str, int]:
    def look_up(member_name: str) -> int | None:
        structure, _, member = member_name.partition(".")
        if structure not in found.sizes:
            structure = _RENAMED.get(structure, structure)
        if member:
            return found.offsets.get((structure, member))
        return found.sizes.get(structure, found.constants.get(member_name))

    return {
        member_name: value for member_name in _WANTED if (value := look_up(member_name)) is not None
    }
