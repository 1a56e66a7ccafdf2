"""Lists the evidence of an incident. To add some, write a function and give it a row here."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from ..model.evidence import Evidence, Subject
from . import compositor, debugfs, fdinfo, mesa, previous_boot, tasks
from .reads import Read


class When(Enum):
    """Says at which step of a capture a collector runs. `dump` runs the last two too."""

    # As soon as a process is named, because it seldom outlives its hang.
    PROCESS_NAMED = auto()
    # Once the ring and the log are saved, unless the incident is a glitch.
    AT_ONCE = auto()
    # After the aftermath, when a reset has had time to end, and again if the incident grows worse.
    AFTER_RESET = auto()
    # After every aftermath. What it finds is added to what it found before.
    EACH_AFTERMATH = auto()


class Files(NamedTuple):
    """Stands for a function where each of many files needs its own child and its own deadline."""

    # Gives the files that may be read now, and a sentence on each group that may not.
    choose: Callable[[Subject], tuple[list[Read], list[str]]]


class Collector(NamedTuple):
    # Its file in an incident, and what a report calls it if it is missing.
    file: str
    title: str
    # Runs in a child, which is given up on after that many seconds.
    function: Callable[[Subject], Evidence] | Files
    seconds: int
    when: When | None = None
    # Such collectors run one at a time, and are told which GPUs they must leave alone.
    asks_drivers: bool = False


# fmt: off
COLLECTORS = (
    Collector("process.json", "Mesa's version", mesa.of_subject, 15, When.PROCESS_NAMED),
    Collector("tasks.json", "blocked tasks", tasks.blocked, 15, When.AT_ONCE),
    Collector("devices.json", "the drivers' files", Files(debugfs.with_monitors), 2,
              When.AFTER_RESET, asks_drivers=True),
    Collector("clients.json", "the clients' fdinfo", fdinfo.clients, 15,
              When.AFTER_RESET, asks_drivers=True),
    Collector("user-space.json", "the compositor's details and journal lines",
              compositor.describe, 15, When.EACH_AFTERMATH),
)
# For a boot that ended without a shutdown. It asks journalctl three times, each with a deadline.
PREVIOUS_BOOT = Collector("last-words.json", "that boot's journal and pstore",
                          previous_boot.of_boot, 70)
# fmt: on
