"""Watches for signals. Each file here has one Source, and is found without being listed."""

import math
import pkgutil
import socket
from dataclasses import dataclass, field
from importlib import import_module

from ...linux.kernel_log import KernelLog
from ...model.servers import Key
from ..capture.desktop import Desktop
from ..capture.incidents import Incidents
from ..changes import Changes
from ..recorder import Recorder

# A daemon that wakes this late was frozen for sleep, and so was what it watches.
OVERSLEPT_SECONDS = 3


@dataclass
class Watch:
    """Holds what every source works with. A source gives its signals to incidents.report()."""

    recorder: Recorder
    incidents: Incidents
    # These two are opened first of all, to queue what happens while the daemon starts.
    kernel_log: KernelLog | None = None
    uevents: socket.socket | None = None
    desktop: Desktop | None = None
    # Tells that an input device has come.
    input_devices: Changes = field(default_factory=Changes)
    sources: list["Source"] = field(default_factory=list)

    def load_sources(self) -> None:
        for module in pkgutil.iter_modules(__path__):
            self.sources.append(import_module(f".{module.name}", __name__).SOURCE(self))

    async def drain(self) -> None:
        """Reports all that has happened so far, source by source in the order of their files."""
        for source in self.sources:
            await source.drain()

    def catch_up(self) -> None:
        for source in self.sources:
            source.catch_up()

    def note_press(self, key: Key) -> None:
        """Saves what can be saved, as someone may be about to cut the power."""
        if self.desktop:
            self.desktop.note_press(key)
        for source in self.sources:
            source.give_up()


class Source:
    """Finds signals. A subclass overrides the methods that it needs, and is its file's SOURCE."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self.recorder, self.incidents = watch, watch.recorder, watch.incidents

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
