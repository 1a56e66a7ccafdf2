"""Reads the atomic commits in flight, which bpf/commits.h tracks."""

import json
import mmap
from collections.abc import Iterator
from contextlib import suppress
from ctypes import sizeof
from dataclasses import dataclass

from ..linux import btf
from ..model import Entry
from . import layout, loader
from .descriptors import Descriptors

_EVENT_QUEUES = ("event_list", "pending_event_list", "event_wait")
# The members that stuck.py, servers.py and names.py read. Linux 7.3 renamed the first structure.
_MEMBERS = {
    "drm_atomic_state": ("planes", "crtcs"),
    "__drm_planes_state": ("ptr", "new_state"),
    "__drm_crtcs_state": ("ptr", "commit"),
    "drm_device": ("primary", "mode_config", "master"),
    "drm_minor": ("index", "dev"),
    "drm_master": ("lessor",),
    "drm_file": ("is_master", "master", "minor", "fbs", *_EVENT_QUEUES),
    "wait_queue_head": ("head",),
    "drm_pending_event": ("link", "event"),
    "task_struct": ("tasks", "tgid", "group_leader", "files"),
    "files_struct": ("fdt",),
    "fdtable": ("fd",),
    "file": ("private_data",),
    "drm_mode_config": ("num_total_plane", "num_crtc", "object_idr", "connector_list"),
    "idr": ("idr_base",),
    "xarray": ("xa_head",),
    "xa_node": ("shift", "slots"),
    "drm_property": ("base", "flags", "name", "values", "enum_list"),
    "drm_property_enum": ("value", "head", "name"),
    "drm_connector": ("base", "name", "head", "status", "state"),
    "drm_connector_state": ("crtc",),
    "drm_crtc": ("base", "name"),
    "drm_crtc_commit": ("flip_done", "hw_done"),
    "drm_plane": ("base", "name"),
    "drm_plane_state": ("fence",),
    "dma_fence": ("ops", "context", "seqno", "flags"),
    "dma_fence_ops": ("get_driver_name",),
}
_RENAMED = {"drm_atomic_state": "drm_atomic_commit"}
SIGNALLED = "DMA_FENCE_FLAG_SIGNALED_BIT"
BTF_NAMES = {*_MEMBERS, *_RENAMED.values(), "dma_fence_flag_bits"}
# Names the descriptor of the program that copies kernel memory into the map's `window`.
LOOK = "look"


@dataclass(frozen=True)
class Commit:
    since: int
    state: int
    device: int
    pid: int
    # The thread's name, which is all that is left if the process has exited.
    name: str
    is_blocking: bool

    def as_entry(self, text: str) -> Entry:
        return Entry(self.since, "commit", text, self.pid, self.name)


class Commits:
    def __init__(self, descriptors: Descriptors) -> None:
        self._fds = descriptors
        memory = mmap.mmap(descriptors["commits"], sizeof(layout.Commits))
        self.shared = layout.Commits.from_buffer(memory)
        self._offsets: dict[str, int] = json.loads(self.shared.offsets or b"{}")

    def start(self, found: btf.Found) -> None:
        """Clears the slots before the probes attach.

        Offsets go in the map, to outlast a restart.
        """
        for slot in self.shared.pending:
            slot.since = slot.state = 0
        for server in self.shared.servers:
            server.since = server.pid = server.file = 0
        known = {SIGNALLED: found.constants.get(SIGNALLED)}
        for structure, members in _MEMBERS.items():
            name = structure if structure in found.sizes else _RENAMED.get(structure, structure)
            known[structure] = found.sizes.get(name)
            known |= {f"{structure}.{m}": found.offsets.get((name, m)) for m in members}
        self._offsets = {name: value for name, value in known.items() if value is not None}
        self.shared.offsets = json.dumps(self._offsets).encode()

    def offset(self, name: str) -> int:
        """Gives the offset of a "structure.member" or the size of a "structure", or a KeyError."""
        return self._offsets[name]

    def member(self, address: int, name: str, size: int = 8) -> int:
        """Reads a "structure.member" of the structure at that address in the kernel."""
        return self.number(address + self.offset(name), size)

    def card(self, device: int) -> str | None:
        """Names the card of a struct drm_device, if that is still there and BTF describes it."""
        with suppress(KeyError):
            minor = self.member(device, "drm_device.primary")
            if self.member(minor, "drm_minor.dev") == device:
                return f"card{self.member(minor, 'drm_minor.index', 4)}"
        return None

    def own_task(self) -> int:
        return int.from_bytes(self._peek(0, layout.OWN_TASK)[:8], "little")

    @property
    def knows_drm(self) -> bool:
        return "drm_file" in self._offsets

    def pending(self) -> Iterator[Commit]:
        for slot in self.shared.pending:
            if since := slot.since:
                name = slot.name.decode(errors="backslashreplace")
                blocks = bool(slot.blocked_thread)
                yield Commit(since, slot.state, slot.device, slot.pid, name, blocks)

    def is_alive(self, commit: Commit) -> bool:
        """Checks the atomic state itself, since the kernel can skip the probe at a commit's end."""
        references = self.number(commit.state, 4)
        device_at = commit.state + layout.STATE_DEVICE_AT
        return references > 0 and self.number(device_at) == commit.device

    def forget(self, commit: Commit) -> None:
        for slot in self.shared.pending:
            if slot.since == commit.since:
                slot.since = slot.state = 0

    def number(self, address: int, size: int = 8) -> int:
        """Reads an integer from kernel memory, or returns 0 if it cannot be read."""
        return int.from_bytes(self._peek(address, size)[:size], "little")

    def string(self, address: int) -> str:
        return _text(self._peek(address, 32)[:32])

    def symbol(self, address: int) -> str:
        name = _text(self._peek(address, 0))
        return "" if name.startswith("0x") else name

    def _peek(self, address: int, size: int) -> bytes:
        if LOOK not in self._fds or loader.run(self._fds[LOOK], address % 2**64, size):
            return b""
        return bytes(self.shared.window)


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="backslashreplace")
