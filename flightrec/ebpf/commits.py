"""Reads the atomic commits in flight, which bpf/commits.h tracks."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..model import Entry
from . import layout
from .memory import KernelMemory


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
    """Reads the probes' table of the commits that have begun and not ended."""

    def __init__(self, kernel: KernelMemory) -> None:
        self._kernel, self._slots = kernel, kernel.shared.pending

    def pending(self) -> Iterator[Commit]:
        for slot in self._slots:
            if since := slot.since:
                name = slot.name.decode(errors="backslashreplace")
                blocks = bool(slot.blocked_thread)
                yield Commit(since, slot.state, slot.device, slot.pid, name, blocks)

    def is_alive(self, commit: Commit) -> bool:
        """Checks the atomic state itself, since the kernel can skip the probe at a commit's end."""
        references = self._kernel.number(commit.state, 4)
        device = self._kernel.number(commit.state + layout.STATE_DEVICE_AT)
        return references > 0 and device == commit.device

    def forget(self, commit: Commit | None = None) -> None:
        """Frees that commit's slot, or every slot."""
        for slot in self._slots:
            if not commit or slot.since == commit.since:
                slot.since = slot.state = 0
