"""Runs the daemon's tasks until it is told to stop."""

import logging
import math
import signal
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import trio

from ..config import Config
from ..errors import FlightrecError
from ..linux.kernel_log import KernelLog
from ..model.evidence import Evidence, Subject
from ..store.incidents import Store
from . import priority
from .capture import earlier_rings, unclean_boots
from .capture.announcer import Announcer
from .capture.checkpoints import Checkpoints
from .capture.collectors import Collectors
from .capture.context import Context
from .capture.desktop import Desktop
from .capture.housekeeping import Housekeeping
from .capture.incidents import Incidents
from .capture.kernel_dumps import KernelDumps
from .capture.records import Records
from .capture.recoveries import Recoveries
from .capture.storage import Storage
from .capture.usage import Usage
from .control import server
from .control.commands import Commands
from .recorder import Recorder
from .runtime_state import RuntimeState
from .systemd import ServiceManager
from .tasks import Tasks
from .watch import Watch

# Every commit is then seen before it counts as stuck.
TICK_SECONDS = 4
# How long a stop waits for captures. It leaves time for the ring within the unit's TimeoutStopSec.
STOP_SECONDS = 70

log = logging.getLogger(__name__)


def assemble(
    config: Config,
    recorder: Recorder,
    nursery: trio.Nursery,
    runtime_directory: Path,
    *,
    is_service: bool,
    learn: Callable[[Subject, Evidence], None] = lambda *_: None,
) -> Context:
    """Makes the parts that store incidents. `learn` is told all that the collectors find."""
    tasks, recoveries = Tasks(nursery, recorder.failures), Recoveries()
    storage = Storage(config, recorder.problems, runtime_directory)
    records = Records(storage, recorder.state, tasks)
    return Context(
        recorder,
        tasks,
        storage,
        records,
        Housekeeping(storage, records, tasks),
        KernelDumps(tasks, release=config.release_dumps),
        Collectors(recoveries.is_unsafe, learn),
        Announcer(config.on_incident, runtime_directory if is_service else None, tasks),
        recoveries,
    )


async def serve(
    config: Config,
    manager: ServiceManager,
    recorder: Recorder,
    path: Path,
    kernel_log: KernelLog | None,
    uevents: socket.socket | None,
    early_stops: Sequence[int],
) -> bool:
    """Returns whether systemd should start the daemon again.

    `early_stops` are the requests to stop that come before this listens for them.
    """
    record = Store(config.state_dir).boot_record(recorder.boot_id)
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as stops, ExitStack() as stack:
        async with trio.open_nursery() as nursery:
            context = assemble(
                config,
                recorder,
                nursery,
                manager.runtime_directory or path.parent,
                is_service=bool(manager.runtime_directory),
                learn=lambda *found: usage.learn(*found),
            )
            tasks, storage = context.tasks, context.storage
            checkpoints = Checkpoints(recorder, storage, checkpoints=config.checkpoints)
            await checkpoints.begin()
            await earlier_rings.keep_replaced_ring(recorder, record)
            usage: Usage = await trio.to_thread.run_sync(Usage, record)
            listener = stack.enter_context(server.listening(path))
            incidents, desktop = Incidents(context), Desktop(context, checkpoints)
            with tasks.surviving("resuming the last daemon's captures"):
                await incidents.resume()
            watch = Watch(recorder, incidents, kernel_log, uevents, desktop)
            watch.load_sources()
            watch.start()
            tasks.start("keeping the start-up", earlier_rings.keep_start_up, recorder, record)
            tasks.start("keeping the boot log", checkpoints.keep_boot_log)
            tasks.start("tidying the store", _tidy, context)
            handle = Commands(incidents, checkpoints, usage).handle
            tasks.keep_running("serving the socket", lambda: server.serve(listener, handle))
            tick = partial(_tick, manager, checkpoints, desktop, usage, watch)
            tasks.keep_running("its periodic work", tick)
            _announce(manager, recorder)
            priority.stay_resident()
            with trio.CancelScope() as serving:
                if manager.runtime_directory:
                    remount = _end_when_remounted, storage, recorder.state, serving
                    tasks.start("watching the store's mount", *remount)
                if not early_stops:
                    await anext(stops)
                manager.notify("STOPPING=1")
            with trio.move_on_after(STOP_SECONDS):
                incidents.hurry()
                await watch.drain()
                await incidents.finish()
            nursery.cancel_scope.cancel()
        for what, end in (
            ("ring", checkpoints.end),
            ("desktop", desktop.end),
            ("hours", usage.save),
        ):
            with tasks.surviving(f"saving the {what}"):
                await end()
    return serving.cancelled_caught


async def _tidy(context: Context) -> None:
    """Settles the earlier boots first, because a hang that ended one is worth more."""
    with context.tasks.surviving("settling the earlier boots"):
        await unclean_boots.settle(context)
    await context.housekeeping.keep_trimming()


async def _end_when_remounted(
    storage: Storage, state: RuntimeState, serving: trio.CancelScope
) -> None:
    """Asks for a restart when a read-only store is remounted, which this process cannot see.

    This asks for that once, in case the new process fares no better.
    """
    if not await trio.to_thread.run_sync(storage.is_read_only):
        state.has_restarted_for_store = False
        return
    while not await trio.to_thread.run_sync(storage.is_writable_outside):
        state.has_restarted_for_store = False
        await trio.sleep(TICK_SECONDS)
    if not state.has_restarted_for_store:
        state.has_restarted_for_store = True
        log.info("restarting, since %s has become writable", storage.store.root)
        serving.cancel()


def _announce(manager: ServiceManager, recorder: Recorder) -> None:
    status = recorder.status()
    for problem in status["problems"]:
        log.warning("%s", FlightrecError(**problem))
    log.info("started: %s, backend %s", status["state"], status["backend"] or "none")
    manager.notify("READY=1")


async def _tick(
    manager: ServiceManager, checkpoints: Checkpoints, desktop: Desktop, usage: Usage, watch: Watch
) -> None:
    """Does the periodic work. Nothing else wakes an idle daemon more than once a minute."""
    recorder, tasks = watch.recorder, watch.tasks

    def start_what_is_due() -> None:
        if checkpoints.is_due():
            tasks.start("writing a checkpoint", checkpoints.checkpoint)
        if checkpoints.has_system_changed():
            tasks.start("describing the system", checkpoints.update_system)
        if checkpoints.is_on and usage.is_due():
            tasks.start("saving the hours", usage.save)

    chores: dict[str, Callable[[], object]] = {
        "watching the desktop": desktop.tick,
        "naming the requests": recorder.requests,
        "noting sleep": recorder.note_sleep,
        "checking the backend": recorder.note_new_problems,
        "saving its state": recorder.state.save,
        "counting the hours": usage.count,
        "starting its periodic saves": start_what_is_due,
    }
    longest = min(TICK_SECONDS, (manager.watchdog_seconds or math.inf) / 3)
    overslept = 0.0
    while True:
        manager.notify("WATCHDOG=1")
        pause = min(longest, watch.tick(overslept))
        for what, chore in chores.items():
            with tasks.surviving(what):
                chore()
        # This clock goes on during sleep.
        wake_at = time.clock_gettime(time.CLOCK_BOOTTIME) + pause
        await trio.sleep(pause)
        overslept = time.clock_gettime(time.CLOCK_BOOTTIME) - wake_at
