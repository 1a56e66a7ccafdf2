"""Where this kernel keeps what the probes read."""

from ..ebpf import btf
from ..ebpf.tables import ALL_SHAPES

# Linux 7.3's names.
_RENAMED = {"drm_atomic_state": "drm_atomic_commit"}
FOR_CENSUS = (
    *("xarray.xa_head", "xa_node.slots", "drm_minor.dev", "drm_file.lhead", "drm_file.object_idr"),
    *("drm_device.filelist", "drm_device.filelist_internal", "drm_device.mode_config"),
    *("drm_mode_config.fb_list", "drm_framebuffer.head", "drm_framebuffer.obj"),
)
_WANTED = (*ALL_SHAPES, *FOR_CENSUS)
_NAMES = {
    *(shape.partition(".")[0] for shape in _WANTED),
    *_RENAMED.values(),
    "dma_fence_flag_bits",
}


class Shapes:
    """In the notation of tables.SHAPES. The kernel's own BTF is large, and is read once."""

    def __init__(self) -> None:
        self._built_in = _shapes(btf.find([btf.DIRECTORY / "vmlinux"], _NAMES))

    def of(self, module: str) -> dict[str, int]:
        if not (btf.DIRECTORY / module).exists():
            return self._built_in
        return self._built_in | _shapes(btf.find_in_module(module, _NAMES))


def _shapes(found: btf.Found) -> dict[str, int]:
    def look_up(shape: str) -> int | None:
        structure, _, member = shape.partition(".")
        if structure not in found.sizes:
            structure = _RENAMED.get(structure, structure)
        if member:
            return found.offsets.get((structure, member))
        return found.sizes.get(structure, found.constants.get(shape))

    return {shape: value for shape in _WANTED if (value := look_up(shape)) is not None}
