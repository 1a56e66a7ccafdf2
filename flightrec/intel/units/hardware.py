"""Maps the GPU's registers read-only, and holds forcewake. No other module touches the GPU."""

import mmap
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ...errors import FlightrecError, explaining
from .device import Device

# Held back while the GPU is kept awake, so that it is released before they take effect.
_DEFERRED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP}


@contextmanager
def mapped(device: Device, last_offset: int) -> Iterator[memoryview]:
    """Maps the BAR as dwords. An index is one aligned 32-bit load, which a slice would not be."""
    try:
        with open(device.bar, "rb", buffering=0) as file:
            mapping = mmap.mmap(file.fileno(), last_offset + 4, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as error:
        raise FlightrecError(
            f"cannot map {device.bar}: {getattr(error, 'strerror', error)}",
            "Lockdown forbids it, and a kernel with IO_STRICT_DEVMEM may need iomem=relaxed.",
        ) from None
    with mapping, memoryview(mapping).cast("I") as dwords:
        yield dwords


def awake(device: Device) -> BinaryIO:
    """Holds forcewake until the file is closed.

    Use it only under the watchdog: a stopped process keeps the GPU awake.
    """
    with explaining(
        f"cannot wake {device.path.name} through {device.forcewake}",
        "If the GPU has failed, run `flightrec dump` for a report.",
    ):
        return open(device.forcewake, "rb", buffering=0)


@contextmanager
def signals_deferred() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFERRED)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def is_signal_waiting() -> bool:
    return not _DEFERRED.isdisjoint(signal.sigpending())
