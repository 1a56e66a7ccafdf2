"""Reads the display servers that bpf/servers.h follows, and looks into their DRM files."""

import mmap
import time
from collections.abc import Iterator, Mapping
from ctypes import c_uint64
from typing import NamedTuple

from . import layout
from .descriptors import Descriptors
from .memory import KernelMemory

_FLIP_COMPLETE = 2
# In enum drm_connector_status.
_DISCONNECTED = 2
_MOST_PROCESSES = 32768


class MasterFile(NamedTuple):
    pid: int
    file: int
    device: int


class Masters:
    """Reads the probes' table of DRM masters, and the doorbell that tells of changes to it."""

    def __init__(self, descriptors: Descriptors, kernel: KernelMemory) -> None:
        self._kernel, self._slots = kernel, kernel.shared.servers
        self.doorbell = descriptors[layout.Map.DOORBELL.key]
        # A BPF ring buffer begins with a page for the reader's place and one for the writer's.
        page = mmap.PAGESIZE
        self._read_to = c_uint64.from_buffer(mmap.mmap(self.doorbell, page))
        self._written_to = mmap.mmap(self.doorbell, page, prot=mmap.PROT_READ, offset=page)

    def silence_doorbell(self) -> None:
        """Makes `doorbell` unreadable until the next server begins, ends or gets a signal."""
        self._read_to.value = c_uint64.from_buffer_copy(self._written_to).value

    def slots(self) -> list[layout.Server]:
        """Copies the slots. A process has one for each card on which it is or was the master."""
        return [layout.Server.from_buffer_copy(slot) for slot in self._slots if slot.since]

    def forget(self, pid: int | None = None) -> None:
        """Frees that process's slots, or every slot."""
        for slot in self._slots:
            if pid is None or (slot.since and slot.pid == pid):
                slot.since = slot.pid = slot.caller = slot.file = 0

    def adopt(self, master: MasterFile, name: str, uid: int) -> None:
        """Follows a master that has made no request since the probes were attached."""
        # The probes claim slots from the front.
        for index in reversed(range(len(self._slots))):
            if not self._slots[index].file:
                short_name = name.encode()[:15]
                slot = layout.Server(**master._asdict(), uid=uid, name=short_name)
                self._slots[index] = slot
                self._slots[index].since = time.monotonic_ns()
                return

    def card(self, device: int) -> str | None:
        return self._kernel.card(device)

    def is_master(self, file: int, device: int) -> bool:
        """Says whether the file is the card's master now, or has a lease from that."""
        read = self._kernel.member
        current, own = read(device, "drm_device.master"), read(file, "drm_file.master")
        is_in_line = current and current in (own, read(own, "drm_master.lessor"))
        return bool(is_in_line and read(file, "drm_file.is_master", 1))

    def has_framebuffers(self, file: int) -> bool:
        return any(self._kernel.links(file + self._kernel.offset("drm_file.fbs")))

    def has_unread_flip(self, file: int) -> bool:
        kernel = self._kernel
        unread = kernel.entries(
            file + kernel.offset("drm_file.event_list"), "drm_pending_event.link"
        )
        # An event begins with its type.
        events = (kernel.member(pending, "drm_pending_event.event") for pending in unread)
        return any(kernel.number(event, 4) == _FLIP_COMPLETE for event in events)

    def has_event_loop(self, file: int) -> bool:
        """Says whether the file is in an epoll set or being polled, though no event is to come.

        A program that reads a flip's event only before its next flip polls only for one that is.
        """
        offset = self._kernel.offset
        if any(self._kernel.links(file + offset("drm_file.pending_event_list"))):
            return False
        waiters = file + offset("drm_file.event_wait") + offset("wait_queue_head.head")
        return any(self._kernel.links(waiters))

    def has_monitor(self, device: int, crtc: int) -> bool:
        """Says whether a monitor depends on the CRTC at that address, or on any if that is 0."""
        kernel, read = self._kernel, self._kernel.member
        config = device + kernel.offset("drm_device.mode_config")
        in_use, with_monitor = set(), set()
        connectors = config + kernel.offset("drm_mode_config.connector_list")
        for connector in kernel.entries(connectors, "drm_connector.head"):
            its_crtc = read(read(connector, "drm_connector.state"), "drm_connector_state.crtc")
            in_use.add(its_crtc)
            if read(connector, "drm_connector.status", 4) != _DISCONNECTED:
                with_monitor.add(its_crtc)
        if not crtc:
            return bool(with_monitor)
        # A CRTC that is not in use may be meant for a monitor that has none, and so is dark.
        return (crtc if crtc in in_use else 0) in with_monitor

    def master_files(self, descriptors: Mapping[int, list[int]]) -> Iterator[MasterFile]:
        """Finds the masters among these DRM descriptors, which are given by pid.

        debugfs cannot tell: it names whoever opened the file, which is usually logind.
        """
        kernel, read = self._kernel, self._kernel.member
        for task in self._processes():
            pid = read(task, "task_struct.tgid", 4)
            for descriptor in descriptors.get(pid, ()):
                table = read(read(task, "task_struct.files"), "files_struct.fdt")
                opened = kernel.number(read(table, "fdtable.fd") + 8 * descriptor)
                file = read(opened, "file.private_data")
                device = read(read(file, "drm_file.minor"), "drm_minor.dev")
                if self.is_master(file, device):
                    yield MasterFile(pid, file, device)

    def _processes(self) -> Iterator[int]:
        kernel, link_at = self._kernel, self._kernel.offset("task_struct.tasks")
        own = kernel.member(kernel.own_task(), "task_struct.group_leader")
        return (link - link_at for link in kernel.links(own + link_at, _MOST_PROCESSES))
