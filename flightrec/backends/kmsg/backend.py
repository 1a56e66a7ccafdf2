"""Keeps what the kernel logs while drm.debug is raised.

The flood pushes everything else out of the kernel's own buffer within moments. So this keeps
the other lines too, apart, and for that time stands in for the kernel log.
"""

import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from ...errors import FlightrecError, explaining
from ...linux import clock
from ...linux.changed_settings import ChangedSettings, write
from ...linux.gpus import DEBUG_PARAMETER
from ...linux.kernel_log import DEBUG, LEVELS, KernelLog, head_of
from ...mask import for_kernel
from ...model.snapshot import KmsgIndex, LogRing, RingIndex
from .. import DRM_NOT_LOADED, Health
from ..blind_spots import of_kernel_mask
from . import recording

_NOTICE = LEVELS.index("notice")
# What Python spends on a record beside its bytes.
_OVERHEAD_BYTES = 56
_COST = (
    "drm.debug is raised, so the kernel formats and logs every message. That costs over 100 "
    "times what eBPF does, floods dmesg and the journal, and can hide a timing bug"
)


class _Ring:
    def __init__(self, size: int) -> None:
        self.records: deque[bytes] = deque()
        self.overruns = 0
        # The sequence number of the last record that was pushed out.
        self.lost_until = -1
        self._room = size

    def add(self, record: bytes) -> None:
        self.records.append(record)
        self._room -= len(record) + _OVERHEAD_BYTES
        while self._room < 0:
            oldest = self.records.popleft()
            self._room += len(oldest) + _OVERHEAD_BYTES
            self.overruns += 1
            self.lost_until = head_of(oldest).sequence


class KmsgBackend:
    name = "kmsg"

    def __init__(self, size: int, settings: ChangedSettings, log_clock: clock.Samples) -> None:
        """Keeps nothing until set_mask()."""
        self._settings, self._clock = settings, log_clock
        self._log = KernelLog()
        self._rings = {"rare": _Ring(size // 4), "routine": _Ring(size - size // 4)}
        # The runs of sequence numbers that this stands in for, each as [first, next].
        self._spans: list[list[int]] = []
        self._since = time.monotonic_ns()
        self._mask = self._missed = 0
        self._was: int | None = None
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Does what is slow about raising drm.debug, so that set_mask() is quick."""
        if self._was is not None or not DEBUG_PARAMETER.exists():
            return
        was = DEBUG_PARAMETER.read_text().strip()
        self._settings.will_change(DEBUG_PARAMETER, [was])
        with self._lock:
            self._spans.append([])
        self._keep(is_backlog=True)
        # From here on another thread may call catch_up().
        self._was = int(was, 0)

    def set_mask(self, mask: int) -> None:
        with (
            explaining("cannot set drm.debug", "Run the daemon as root."),
            suppress(FileNotFoundError),
        ):
            self.prepare()
            if self._was is not None:
                write(DEBUG_PARAMETER, str(self._was | for_kernel(mask)))
        self._mask = mask

    def stop(self) -> None:
        """Restores drm.debug. What was kept stays readable."""
        self._settings.restore(DEBUG_PARAMETER)
        self.catch_up()
        self._was, self._mask = None, 0

    def refresh(self) -> None:
        # A newly loaded DRM has forgotten the mask. If this fails, health() says so.
        if self._mask:
            with suppress(FlightrecError):
                self.set_mask(self._mask)

    def catch_up(self) -> None:
        """Keeps the new lines. Call it whenever the kernel has logged something."""
        if self._was is not None:
            self._keep(is_backlog=False)

    def _keep(self, *, is_backlog: bool) -> None:
        # Atomic state dumps flood at the info level, which before then had the boot's story.
        least_rare = DEBUG - 1 if is_backlog else _NOTICE
        with self._lock:
            span = self._spans[-1]
            for record in self._log.records(clock.stamp_now(self._clock)):
                head = head_of(record)
                self._rings["rare" if head.level <= least_rare else "routine"].add(record)
                if span:
                    self._missed += head.sequence - span[1]
                span[:] = span[0] if span else head.sequence, head.sequence + 1

    def health(self) -> Health:
        health = Health(missed=self._missed, sees_guarded_messages=True, remarks=[_COST])
        health.blind_spots += of_kernel_mask(self._mask)
        with self._lock:
            rare, routine = (self._complete_since(ring) for ring in self._rings.values())
            health.overruns = sum(ring.overruns for ring in self._rings.values())
        health.complete_since = health.rare_since = max(rare, routine)
        try:
            if for_kernel(self._mask) & ~(debug := int(DEBUG_PARAMETER.read_text(), 0)):
                health.problems.append(
                    FlightrecError(
                        f"something else reset drm.debug to {debug:#x}",
                        f"Run: sudo flightrec mask {self._mask:#x}",
                    )
                )
        except OSError:
            health.problems.append(DRM_NOT_LOADED)
        return health

    def _complete_since(self, ring: _Ring) -> int:
        if not ring.overruns or not ring.records:
            return self._since
        return max(self._since, clock.to_monotonic(head_of(ring.records[0]).stamp, self._clock))

    def snapshot(self, out: BinaryIO, after: Sequence[RingIndex]) -> KmsgIndex:
        self.catch_up()
        since = recording.first_sequence_after(after)
        with self._lock:
            spans = [list(span) for span in self._spans if span]
            held = {name: (list(r.records), r.lost_until) for name, r in self._rings.items()}
        rings: dict[str, LogRing] = {}
        for name, (records, lost_until) in held.items():
            start = out.tell()
            first = bisect_left(records, since, key=lambda record: head_of(record).sequence)
            out.writelines(records[first:])
            rings[name] = {"at": start, "bytes": out.tell() - start, "lost_until": lost_until}
        samples = [list(sample) for sample in self._clock]
        return {"format": "kmsg-1", "spans": spans, "rings": rings, "clock": samples}

    def close(self) -> None:
        self._log.close()
