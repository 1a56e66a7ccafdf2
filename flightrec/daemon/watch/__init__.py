"""Watches for signals. Each file here has one Source, and is found without being listed."""

import math
import pkgutil
import socket
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib import import_module

import trio

from ...linux.kernel_log import KernelLog
from ...model.servers import Key
from ..boot.boot import Boot
from ..capture.incidents import Incidents
from ..changes import Changes
from ..recorder import Recorder
from ..tasks import Tasks

# A daemon that wakes this much too late was frozen for a suspend. So were the commits and servers
# that it watches, and that time must not count against them.
OVERSLEPT_SECONDS = 3
_DRAIN_PAUSES = (0, 0.5, 2)


@dataclass
class Watch:
    """Holds what every source works with. A source gives its signals to incidents.report()."""

    recorder: Recorder
    incidents: Incidents
    # These two are opened first of all, to queue what happens while the daemon starts.
    kernel_log: KernelLog | None = None
    uevents: socket.socket | None = None
    boot: Boot | None = None
    # Tells that an input device has come.
    input_devices: Changes = field(default_factory=Changes)
    sources: list["Source"] = field(default_factory=list)

    @property
    def tasks(self) -> Tasks:
        return self.incidents.context.tasks

    def load_sources(self) -> None:
        for module in pkgutil.iter_modules(__path__):
            self.sources.append(import_module(f".{module.name}", __name__).SOURCE(self))

    def start(self) -> None:
        for source in self.sources:
            self.tasks.keep_running(f"listening to {source.title}", source.run)
        self.tasks.start("catching up", self.drain)

    async def drain(self) -> None:
        """Reports all that has happened so far, source by source in the order of their files."""
        for source in self.sources:
            # Nothing else would find a crash dump that is waiting, so a failure gets more tries.
            for pause in _DRAIN_PAUSES:
                await trio.sleep(pause)
                with self._surviving(source):
                    await source.drain()
                    break

    def catch_up(self) -> None:
        for source in self.sources:
            with self._surviving(source):
                source.catch_up()

    def tick(self, overslept: float) -> float:
        """Lets each source poll, and gives the most seconds until one must again."""
        soonest = math.inf
        for source in self.sources:
            with self._surviving(source):
                soonest = min(soonest, source.tick(overslept))
        return soonest

    def note_press(self, key: Key) -> None:
        """Saves what can be saved, as someone may be about to cut the power."""
        with self.tasks.surviving("noting a key's press"):
            if self.boot:
                self.boot.note_press(key)
        for source in self.sources:
            with self._surviving(source):
                source.give_up()
        with self.tasks.surviving("storing a failure that was only counted"):
            self.incidents.store_unresolved()

    def _surviving(self, source: "Source") -> AbstractContextManager[None]:
        return self.tasks.surviving(f"looking at {source.title}")


class Source:
    """Finds signals. A subclass overrides the methods that it needs, and is its file's SOURCE."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self.recorder, self.incidents = watch, watch.recorder, watch.incidents

    @property
    def title(self) -> str:
        """Names the source by its file, for the status and the journal."""
        return type(self).__module__.rpartition(".")[2].replace("_", " ")

    async def run(self) -> None:
        """Listens for as long as the daemon runs."""

    async def drain(self) -> None:
        """Reports what is waiting. The daemon calls this as it starts and as it stops."""

    def catch_up(self) -> None:
        """Reports at once what must come before another source's signal."""

    def give_up(self) -> None:
        """Reports what it suspects, as there may be no time to make sure."""

    def tick(self, overslept: float) -> float:
        """Polls when the daemon wakes anyway, and returns the most seconds until it must again."""
        return math.inf
