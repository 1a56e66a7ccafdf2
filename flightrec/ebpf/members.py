"""Looks up the kernel's structures in BTF, by the one notation that all the probes' lists use.

"structure.member" stands for that member's offset, "structure" for its size, and a name in capitals
for the value of that constant.
"""

from collections.abc import Iterable

from ..linux import btf

# What later kernels call a structure. Linux 7.3 renamed this one.
_RENAMED = {"drm_atomic_state": "drm_atomic_commit"}
# BTF can be searched only by the names of types, and these have the constants.
_ENUMERATIONS = ("dma_fence_flag_bits",)


def types_of(names: Iterable[str]) -> set[str]:
    """Gives the types that btf.find() must look for, for values_of() to know these names."""
    return {*(name.partition(".")[0] for name in names), *_RENAMED.values(), *_ENUMERATIONS}


def values_of(names: Iterable[str], found: btf.Found) -> dict[str, int]:
    """Leaves out the names that this kernel lacks."""
    values = {}
    for name in names:
        structure, _, member = name.partition(".")
        if structure not in found.sizes:
            structure = _RENAMED.get(structure, structure)
        whole = found.sizes.get(structure, found.constants.get(name))
        if (value := found.offsets.get((structure, member)) if member else whole) is not None:
            values[name] = value
    return values
