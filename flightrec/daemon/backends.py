"""Switches between the sources of debug messages: the backend, or for a while the kernel log."""

from typing import BinaryIO

from ..backends import Backend, Health, blind_spots
from ..backends.choice import Choice
from ..backends.ebpf import EbpfBackend
from ..backends.kmsg.backend import KmsgBackend
from ..config import Config
from ..errors import FlightrecError
from ..linux.changed_settings import ChangedSettings
from ..linux.clock import Samples
from ..mask import ALL, FULL
from ..model.snapshot import RingIndex


class Backends:
    """Owns the backends and the mask in force, and answers for whichever one is recording."""

    def __init__(
        self, choice: Choice, config: Config, settings: ChangedSettings, log_clock: Samples
    ) -> None:
        self.choice = choice
        self.mask = config.mask
        self._size, self.settings, self._log_clock = config.size, settings, log_clock
        self._backend = choice.backend
        self.ebpf = choice.backend if isinstance(choice.backend, EbpfBackend) else None
        self._log_ring = choice.backend if isinstance(choice.backend, KmsgBackend) else None

    @property
    def is_full(self) -> bool:
        return self.mask == FULL

    @property
    def _current(self) -> Backend | None:
        return self._log_ring if self.is_full else self._backend

    @property
    def name(self) -> str | None:
        return self._current.name if self._current else None

    def _all(self) -> list[Backend]:
        return list(dict.fromkeys(filter(None, (self._backend, self._log_ring))))

    def set_mask(self, mask: int) -> None:
        """Sets the mask. With FULL the kernel logs everything, so the backend rests meanwhile."""
        if mask == FULL:
            self._go_full()
        else:
            self.settings.restore(blind_spots.DYNAMIC_DEBUG)
            if self._log_ring and self._log_ring is not self._backend:
                self._log_ring.stop()
            if self._backend:
                self._backend.set_mask(mask)
        self.mask = mask

    def _go_full(self) -> None:
        if self.is_full:
            return
        self._log_ring = self._log_ring or KmsgBackend(self._size, self.settings, self._log_clock)
        try:
            self._log_ring.prepare()
            if self._backend and self._backend is not self._log_ring:
                self._backend.set_mask(0)
            self._log_ring.set_mask(ALL)
            blind_spots.enable_dynamic_debug(self.settings)
        except (OSError, FlightrecError) as error:
            self.set_mask(self.mask)
            if isinstance(error, FlightrecError):
                raise
            cause = f"cannot raise the kernel's debug settings: {error.strerror}"
            raise FlightrecError(cause, "Run the daemon as root.") from None

    def kernel_has_logged(self) -> None:
        if self._log_ring:
            self._log_ring.catch_up()

    def refresh(self) -> None:
        for backend in self._all():
            backend.refresh()

    def health(self) -> Health:
        if self._current:
            health = self._current.health()
            if self.is_full and self.ebpf:
                health.sees_commits = self.ebpf.health().sees_commits
            return health
        return Health(problems=list(filter(None, [self.choice.failure])), sees_no_strings=True)

    def snapshot(self, out: BinaryIO, after: list[RingIndex]) -> list[RingIndex]:
        return list(filter(None, (backend.snapshot(out, after) for backend in self._all())))

    def checkpoint(self, out: BinaryIO, after: list[RingIndex]) -> list[RingIndex]:
        """Copies the rare messages, which only eBPF tells from routine ones."""
        return [self.ebpf.checkpoint(out, after)] if self.ebpf else []

    def close(self) -> None:
        for backend in self._all():
            backend.close()
