"""Looks into a commit that has not completed, to say what it waits for."""

from collections.abc import Iterator

from .commits import Commit
from .memory import SIGNALLED, KernelMemory

# DRM keeps sets of planes and of CRTCs in 32 bits.
_MOST_PLANES_OR_CRTCS = 32


class StuckCommit:
    def __init__(self, kernel: KernelMemory, commit: Commit) -> None:
        self._kernel, self._commit, self._read = kernel, commit, kernel.member

    def waits(self) -> list[str]:
        try:
            return list(self._waits())
        except KeyError:
            return ["unknown: this kernel has no BTF that describes a commit"]

    def _waits(self) -> Iterator[str]:
        unprogrammed, unflipped = [], []
        for entry in self._entries("crtcs", "num_crtc"):
            crtc = self._read(entry, "__drm_crtcs_state.ptr")
            name = self._kernel.string(self._read(crtc, "drm_crtc.name"))
            progress = self._read(entry, "__drm_crtcs_state.commit")
            # A completion begins with its count. Without one, the commit has not got that far.
            if not progress or not self._read(progress, "drm_crtc_commit.hw_done", 4):
                unprogrammed.append(name)
            elif not self._read(progress, "drm_crtc_commit.flip_done", 4):
                unflipped.append(name)
        # Once the hardware is programmed, the plane states are the next commit's to free.
        if unprogrammed and (fences := list(self._fences())):
            yield from fences
        elif unprogrammed:
            yield f"the driver, or an earlier commit: {', '.join(unprogrammed)} is not programmed"
        elif unflipped:
            yield f"the flip on {', '.join(unflipped)}, which is programmed and was not reported"
        else:
            yield "the driver's clean-up, after the flip"

    def _fences(self) -> Iterator[str]:
        signalled = 1 << self._kernel.offset(SIGNALLED)
        for entry in self._entries("planes", "num_total_plane"):
            state = self._read(entry, "__drm_planes_state.new_state")
            fence = self._read(state, "drm_plane_state.fence")
            if not fence or self._read(fence, "dma_fence.flags") & signalled:
                continue
            plane = self._read(entry, "__drm_planes_state.ptr")
            name = self._kernel.string(self._read(plane, "drm_plane.name"))
            context, number = (self._read(fence, f"dma_fence.{m}") for m in ("context", "seqno"))
            # A fence's driver has its name only from a function, whose own name says as much.
            operations = self._read(fence, "dma_fence.ops")
            owner = self._kernel.symbol(self._read(operations, "dma_fence_ops.get_driver_name"))
            yield f"fence {context}:{number} for {name}, unsignalled ({owner or 'owner unknown'})"

    def _entries(self, array: str, counter: str) -> Iterator[int]:
        """Yields the address of each CRTC or plane entry that the commit touches."""
        structure = f"__drm_{array}_state"
        configuration = self._commit.device + self._kernel.offset("drm_device.mode_config")
        count = self._read(configuration, f"drm_mode_config.{counter}", 4)
        first = self._read(self._commit.state, f"drm_atomic_state.{array}")
        for index in range(min(count, _MOST_PLANES_OR_CRTCS)):
            entry = first + index * self._kernel.offset(structure)
            if self._read(entry, f"{structure}.ptr"):
                yield entry
