"""Keeps the store within its limits for the daemon, and off the loop's own thread."""

import logging
import os
from datetime import timedelta
from pathlib import Path

import trio
from trio.to_thread import run_sync as in_thread

from ...config import Config
from ...errors import FlightrecError
from ...model.incident import Severity
from ...store.incidents import Store
from ...store.retention import Retention

log = logging.getLogger(__name__)


class Storage:
    def __init__(
        self, config: Config, problems: dict[str, FlightrecError], runtime_directory: Path
    ) -> None:
        self.store = Store(config.state_dir)
        # Has the ring and the manifest of each incident that the disk has refused so far.
        self.in_memory = Store(runtime_directory / "waiting")
        # For each write that waits for the disk, the folder that it is for.
        self.waiting: list[object] = []
        # How many writes the disk has refused.
        self.refusals = 0
        self.retention = Retention(self.store, config.max_store, timedelta(seconds=config.max_age))
        # The incidents that are still being written.
        self.busy: set[str] = set()
        self._problems = problems
        self._removing = trio.Lock()

    def failed(self, error: OSError) -> FlightrecError:
        """Puts the failure in the status and the journal, and returns it."""
        failure = FlightrecError(
            f"cannot store incidents in {self.store.root}: {error.strerror}",
            "Make that disk writable and give it room, or set state_dir. "
            "Until then, `flightrec dump` reports from memory.",
        )
        self.refusals += 1
        if "store" not in self._problems:
            log.error("%s", failure)
        self._problems["store"] = failure
        return failure

    def works(self, refusals_before: int) -> None:
        """Clears the failure after a write, unless another was refused meanwhile or still waits."""
        if self.refusals == refusals_before and not self.waiting:
            self._problems.pop("store", None)

    def is_read_only(self) -> bool:
        return _is_read_only(self.store.root)

    def is_writable_outside(self) -> bool:
        """Says whether the store is writable outside the service, which has its own mounts."""
        root = Path(f"/proc/1/root{self.store.root}")
        return os.path.exists(root) and not _is_read_only(root)

    async def make_room(self, size: int, severity: Severity) -> None:
        try:
            # Without the lock, so that no ring waits for a removal that it does not need.
            await in_thread(self.retention.require_room, size)
        except OSError:
            async with self._removing:
                try:
                    await in_thread(self.retention.make_room, size, severity, set(self.busy))
                except FlightrecError as error:
                    log.warning("cannot remove old incidents: %s", error)

    async def trim(self, newcomer: Severity | None = None) -> None:
        async with self._removing:
            try:
                await in_thread(self.retention.trim, newcomer, set(self.busy))
            except (OSError, FlightrecError) as error:
                log.warning("cannot remove old incidents: %s", error)


def _is_read_only(path: Path) -> bool:
    try:
        return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    except OSError:
        return False
