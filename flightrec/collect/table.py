"""Lists the evidence of an incident. To add some, write a function and give it a row here."""

from collections.abc import Callable
from typing import NamedTuple

from ..model.evidence import COMPOSITOR_FILE, DEVICES_FILE, Evidence, Subject
from ..model.incident import Kind, Severity
from ..model.servers import DisplayServer
from . import compositor, debugfs, hardware, limits
from .reads import Read
from .running.glimpses import Wanted
from .stacks import UNWINDING_SECONDS

USUAL_PAUSES = (5, 20, 60)


class Moment(NamedTuple):
    """Says how an incident stands, so that a collector can tell whether it is due."""

    subject: Subject
    severity: Severity
    # Differs for each aftermath, and is 0 before the first.
    aftermath: int
    # Whether the incident's GPU may be in a reset or dead.
    is_gpu_unsafe: bool


def _once_unless_glitch(moment: Moment) -> object:
    return moment.severity > Severity.GLITCH


def _each_process_named(moment: Moment) -> object:
    return moment.subject.pid


def _first_and_each_failed_server(moment: Moment) -> object:
    failed = [(it.pid, it.state.is_over) for it in moment.subject.servers or () if it.has_failed]
    return failed or True


def _each_server_held_up(moment: Moment) -> object:
    return [server.pid for server in _held_up(moment.subject)]


def _first_and_when_worse(moment: Moment) -> object:
    return moment.severity.name


def _each_aftermath(moment: Moment) -> object:
    return moment.aftermath


def _once_recovered(moment: Moment) -> object:
    return not moment.is_gpu_unsafe


def _first_and_once_recovered(moment: Moment) -> object:
    return "unsafe" if moment.is_gpu_unsafe else "safe"


class Files(NamedTuple):
    """Stands for a function where each of many files needs its own child and its own deadline."""

    # Gives the files that may be read now, and a sentence on each group that may not.
    choose: Callable[[Subject], tuple[list[Read], list[str]]]


class Stacks(NamedTuple):
    """Stands for a function that needs the daemon to copy some servers' threads first."""

    choose: Callable[[Subject], list[DisplayServer]]
    describe: str


class Glimpses(NamedTuple):
    """Stands for a function that needs the daemon to take a glimpse of some processes first."""

    choose: Callable[[Subject], list[Wanted]]
    describe: str


class Collector(NamedTuple):
    # Its file in an incident, and what a report calls it if it is missing.
    file: str
    title: str
    # Runs in a child, which is given up on after that many seconds. It is given by its name in this
    # package, so that the daemon's locked memory need not hold its code.
    function: str | Files | Stacks | Glimpses
    seconds: int
    # At its step of a capture, it runs if this gives a true value that it has not just run for.
    occasion: Callable[[Moment], object] = _first_and_when_worse
    # What a report says for as long as there has been no occasion.
    waits_for: str = ""
    # Whether what it finds is added to what it found before, in place of replacing that.
    adds_up: bool = False
    # Such collectors run one at a time, and are told which GPUs they must leave alone.
    asks_drivers: bool = False
    # Spares a child that would find nothing.
    applies: Callable[[Subject], bool] = lambda _: True
    # The seconds before each further try, while what it is after is too slow to come.
    pauses: tuple[int, ...] = USUAL_PAUSES
    # Whether what it finds holds until another display server starts.
    is_lasting: bool = False
    # Picks what stands in, from the boot's record of the desktop, where it can no longer be read.
    earlier: Callable[[Evidence, Subject], Evidence] | None = None


def _may_have_server(subject: Subject) -> bool:
    return subject.servers != []


def _has_failed_server(subject: Subject) -> bool:
    return any(server.has_failed for server in subject.servers or ())


def _held_up(subject: Subject) -> list[DisplayServer]:
    return [it for it in subject.servers or () if it.state.is_held_up and not it.ended]


def _on_screen(subject: Subject) -> list[DisplayServer]:
    return [it for it in compositor.servers_of(subject) if it.state.has_the_screen]


def _has_core_dump(subject: Subject) -> bool:
    return any(server.dumps_core for server in subject.servers or ())


def _named_process(subject: Subject) -> list[Wanted]:
    # What asks for a report is not blamed by that, so only its Mesa is wanted.
    is_blamed = subject.kind != Kind.REQUESTED
    return [Wanted(subject.pid or 0, subject.process, subject.signal_time, is_recorded=is_blamed)]


def _server_processes(subject: Subject) -> list[Wanted]:
    return [Wanted(it.pid, it.name, it.since, it.uid) for it in compositor.servers_of(subject)]


def _earlier_programs(desktop: Evidence, subject: Subject) -> Evidence:
    servers = {(it.uid, it.pid, it.name) for it in subject.servers or ()}
    evidence = Evidence()
    for user in desktop.of_users:
        if programs := [it for it in user.programs if (user.uid, it.pid, it.name) in servers]:
            evidence.of_user(user.uid).programs = programs
    return evidence


def _earlier_limits(desktop: Evidence, _: Subject) -> Evidence:
    return Evidence(limits=desktop.limits)


# fmt: off
PROCESS = Collector("process.json", "what the process was running",
                    Glimpses(_named_process, "process.describe"), 15, _each_process_named)
PROGRAMS = Collector("programs.json", "what the display server was running",
                     Glimpses(_server_processes, "running.programs.describe"), 15,
                     _first_and_each_failed_server, adds_up=True, applies=_may_have_server,
                     earlier=_earlier_programs)
THREADS = Collector("threads.json", "the display server's threads",
                    Stacks(_held_up, "stacks.backtraces.of_stuck"), UNWINDING_SECONDS,
                    _each_server_held_up, adds_up=True,
                    applies=lambda subject: bool(_held_up(subject)))
SERVER_LOGS = Collector("server.json", "the display server's log files",
                        "server_logs.of_servers", 15, _first_and_each_failed_server, adds_up=True,
                        applies=_may_have_server)
VERSION = Collector("version.json", "the display server's version", "crashes.versions", 30,
                    _first_and_each_failed_server, adds_up=True, applies=_has_failed_server)
# systemd-coredump is given five minutes.
BACKTRACE = Collector("backtrace.json", "the backtrace", "crashes.backtraces", 15,
                      _first_and_each_failed_server, adds_up=True, applies=_has_core_dump,
                      pauses=(3, 5, 10, 10, 15, 20, 30, 30, 60, 60, 60))
TASKS = Collector("tasks.json", "blocked tasks", "tasks.blocked", 15, _once_unless_glitch)
COUNTERS = Collector("counters.json", "the PCIe links and VRAM", "hardware.counters", 15,
                     _once_unless_glitch, asks_drivers=True, applies=hardware.has_counters)
DEVICES = Collector(DEVICES_FILE, "the drivers' files", Files(debugfs.with_monitors), 2,
                    asks_drivers=True)
CLIENTS = Collector("clients.json", "the clients' fdinfo", "fdinfo.clients", 15, asks_drivers=True)
COMPOSITOR = Collector(COMPOSITOR_FILE, "the compositor's details and journal lines",
                       "compositor.describe", 15, _each_aftermath, adds_up=True)
SOFTWARE = Collector("software.json", "the compositor's and the firmware's versions",
                     "software.describe", 30, _each_aftermath, adds_up=True, is_lasting=True)
# These three touch the hardware, so they are never tried again.
LIMITS = Collector("limits.json", "the clocks' and power's limits", "limits.of_gpus", 15,
                   _first_and_once_recovered, adds_up=True, asks_drivers=True,
                   applies=limits.has_any, pauses=(), earlier=_earlier_limits)
SENSORS = Collector("sensors.json", "the sensors", "hardware.sensors", 15, _once_recovered,
                    "the GPU may be resetting", asks_drivers=True, applies=hardware.has_sensors,
                    pauses=())
REGISTERS = Collector("registers.json", "the display's registers", Files(debugfs.live_files), 2,
                      _once_recovered, "the GPU may be resetting", asks_drivers=True,
                      applies=debugfs.has_live_files, pauses=())

# Each group runs beside a capture's steps: a process seldom outlives its hang, and a display
# server's successor replaces its logs.
BESIDE = ((THREADS,), (PROCESS,), (PROGRAMS,), (SERVER_LOGS, VERSION, BACKTRACE))
# Once the ring and the kernel log are saved.
AT_ONCE = (TASKS, COUNTERS)
# After an aftermath, when a reset has had time to end. It also waits for those beside it.
AFTER_RESET = (DEVICES, CLIENTS, PROCESS, COMPOSITOR, SOFTWARE, THREADS, SERVER_LOGS, VERSION,
               BACKTRACE, PROGRAMS, SENSORS, LIMITS, REGISTERS)
OF_THE_PRESENT = (DEVICES, CLIENTS, COMPOSITOR, SOFTWARE, COUNTERS, THREADS, SERVER_LOGS, PROGRAMS)
# `flightrec check` leaves out those that need a failure, and the one that reads registers.
CHECKED = (DEVICES, CLIENTS, COMPOSITOR, SOFTWARE, COUNTERS, SERVER_LOGS, PROGRAMS, TASKS, SENSORS,
           LIMITS)
# For the boot's record.
DISPLAY = Collector("desktop.json", "the monitors and KMS state", Files(debugfs.of_display), 2,
                    asks_drivers=True)
THREADS_AT_PRESS = Collector("threads-at-press.json", "the display server's threads at the press",
                             Stacks(_on_screen, "stacks.backtraces.at_press"), UNWINDING_SECONDS,
                             applies=_may_have_server)
# For a boot that ended without a shutdown. It asks journalctl up to six times.
PREVIOUS_BOOT = Collector("last-words.json", "that boot's journal and pstore",
                          "previous_boot.of_boot", 90)
# fmt: on
