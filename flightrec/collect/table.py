"""Lists the evidence of an incident. To add some, write a function and give it a row here."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from ..model.evidence import Evidence, Subject
from . import (
    compositor,
    crashes,
    debugfs,
    fdinfo,
    hardware,
    mesa,
    previous_boot,
    server_logs,
    software,
    tasks,
)
from .reads import Read

USUAL_PAUSES = (5, 20, 60)


class When(Enum):
    """Says at which step of a capture a collector runs."""

    # As soon as a process is named, because it seldom outlives its hang.
    PROCESS_NAMED = auto()
    # Beside the other steps, and again when another display server fails.
    SERVER = auto()
    # Once the ring and the log are saved, unless the incident is a glitch.
    AT_ONCE = auto()
    # After the aftermath, when a reset has had time to end, and again if the incident grows worse.
    AFTER_RESET = auto()
    # After every aftermath. What it finds is added to what it found before.
    EACH_AFTERMATH = auto()
    # After the first aftermath at which every GPU is known to work. It is never tried again.
    ONCE_RECOVERED = auto()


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
    # Spares a child that would find nothing.
    applies: Callable[[Subject], bool] = lambda _: True
    # The seconds before each further try, while what it is after is too slow to come.
    pauses: tuple[int, ...] = USUAL_PAUSES
    # Whether what it finds holds until another display server starts.
    is_lasting: bool = False


def _may_have_server(subject: Subject) -> bool:
    return subject.servers != []


def _has_failed_server(subject: Subject) -> bool:
    return any(server.has_failed for server in subject.servers or ())


def _has_core_dump(subject: Subject) -> bool:
    return any(server.dumps_core for server in subject.servers or ())


# fmt: off
SERVER_LOGS = Collector("server.json", "the display server's log files and threads",
                        server_logs.of_servers, 15, When.SERVER, applies=_may_have_server)
DEVICES = Collector("devices.json", "the drivers' files", Files(debugfs.with_monitors), 2,
                    When.AFTER_RESET, asks_drivers=True)
CLIENTS = Collector("clients.json", "the clients' fdinfo", fdinfo.clients, 15,
                    When.AFTER_RESET, asks_drivers=True)
COMPOSITOR = Collector("user-space.json", "the compositor's details and journal lines",
                       compositor.describe, 15, When.EACH_AFTERMATH)
SOFTWARE = Collector("software.json", "the compositor's and the firmware's versions",
                     software.describe, 30, When.EACH_AFTERMATH, is_lasting=True)
COUNTERS = Collector("counters.json", "the PCIe links and VRAM", hardware.counters, 15,
                     When.AT_ONCE, asks_drivers=True, applies=hardware.has_counters)
TASKS = Collector("tasks.json", "blocked tasks", tasks.blocked, 15, When.AT_ONCE)
SENSORS = Collector("sensors.json", "the sensors", hardware.sensors, 15, When.ONCE_RECOVERED,
                    asks_drivers=True, applies=hardware.has_sensors, pauses=())
COLLECTORS = (
    Collector("process.json", "Mesa's version", mesa.of_subject, 15, When.PROCESS_NAMED),
    SERVER_LOGS,
    Collector("version.json", "the display server's version", crashes.versions, 30, When.SERVER,
              applies=_has_failed_server),
    # systemd-coredump is given five minutes.
    Collector("backtrace.json", "the backtrace", crashes.backtraces, 15, When.SERVER,
              applies=_has_core_dump, pauses=(3, 5, 10, 10, 15, 20, 30, 30, 60, 60, 60)),
    TASKS,
    COUNTERS,
    DEVICES,
    CLIENTS,
    COMPOSITOR,
    SOFTWARE,
    SENSORS,
    Collector("registers.json", "the display's registers", Files(debugfs.live_files), 2,
              When.ONCE_RECOVERED, asks_drivers=True, applies=debugfs.has_live_files, pauses=()),
)
OF_THE_PRESENT = (DEVICES, CLIENTS, COMPOSITOR, SOFTWARE, COUNTERS, SERVER_LOGS)
# `flightrec check` leaves out those that need a failure, and the one that reads registers.
CHECKED = (*OF_THE_PRESENT, TASKS, SENSORS)
# For the boot's record.
DISPLAY = Collector("desktop.json", "the monitors and KMS state", Files(debugfs.of_display), 2,
                    asks_drivers=True)
# For a boot that ended without a shutdown. It asks journalctl four times, each with a deadline.
PREVIOUS_BOOT = Collector("last-words.json", "that boot's journal and pstore",
                          previous_boot.of_boot, 90)
# fmt: on
