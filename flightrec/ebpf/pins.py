"""Takes over the ring and the probes that the initramfs's loader has left pinned in bpffs."""

import logging
from pathlib import Path

from . import loader
from .descriptors import FdStore
from .layout import Map

DIRECTORY = Path("/sys/fs/bpf/flightrec")

log = logging.getLogger(__name__)


def take_over(fd_store: FdStore) -> bool:
    """Moves every pin to `fd_store`, so that a stop frees them. Says whether there were any."""
    try:
        # The state shows that a set is complete, so it is handed over last and unpinned first.
        pins = sorted(DIRECTORY.iterdir(), key=lambda pin: pin.name.endswith(f"-{Map.STATE.key}"))
    except OSError:
        return False
    try:
        for pin in pins:
            if pin.name not in fd_store.inherited():
                fd_store.inherit(pin.name, loader.open_pinned(pin))
        for pin in reversed(pins):
            pin.unlink()
        DIRECTORY.rmdir()
    except OSError as error:
        log.warning("cannot take over from the initramfs: %s", error)
    return bool(pins)
