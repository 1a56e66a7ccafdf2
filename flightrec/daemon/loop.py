"""Runs the daemon's tasks until it is told to stop."""

import logging
import math
import signal
import socket
import time
from collections.abc import Sequence
from pathlib import Path

import trio

from ..config import Config
from ..errors import FlightrecError
from ..linux.kernel_log import KernelLog
from . import priority
from .capture import earlier_rings, unclean_boots
from .capture.announcer import Announcer
from .capture.checkpoints import Checkpoints
from .capture.collectors import Collectors
from .capture.context import Context
from .capture.desktop import Desktop
from .capture.incidents import Incidents
from .capture.kernel_dumps import KernelDumps
from .capture.recoveries import Recoveries
from .capture.storage import Storage
from .capture.usage import Usage
from .control import server
from .control.commands import Commands
from .recorder import Recorder
from .runtime_state import RuntimeState
from .systemd import ServiceManager
from .watch import Watch

# Every commit is then seen before it counts as stuck.
TICK_SECONDS = 4
# How long a stop waits for captures. It leaves time for the ring within the unit's TimeoutStopSec.
STOP_SECONDS = 70

log = logging.getLogger(__name__)


async def serve(
    config: Config,
    manager: ServiceManager,
    recorder: Recorder,
    path: Path,
    kernel_log: KernelLog | None,
    uevents: socket.socket | None,
    early_stops: Sequence[int],
) -> bool:
    """Returns whether systemd should start the daemon again. `early_stops` are the signals
    that come before this listens for them."""
    storage = Storage(config, recorder.problems, path.parent)
    checkpoints = Checkpoints(recorder, storage, checkpoints=config.checkpoints)
    await checkpoints.begin()
    record = storage.store.boot_record(recorder.boot_id)
    await earlier_rings.keep_replaced_ring(recorder, record)
    usage = await trio.to_thread.run_sync(Usage, record)

    with (
        trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as stop_signals,
        server.listening(path) as listener,
    ):
        async with trio.open_nursery() as nursery:
            dumps = KernelDumps(nursery, release=config.release_dumps)
            announcer = Announcer(config.on_incident, manager.runtime_directory, nursery)
            recoveries = Recoveries()
            collectors = Collectors(recoveries.is_unsafe, usage.learn)
            context = Context(recorder, storage, dumps, collectors, announcer, recoveries)
            incidents = Incidents(context, nursery)
            await incidents.resume()
            commands = Commands(recorder, incidents, checkpoints, usage, nursery)
            desktop = Desktop(context, checkpoints, nursery)
            watch = Watch(recorder, incidents, kernel_log, uevents, desktop)
            watch.load_sources()
            for source in watch.sources:
                nursery.start_soon(source.run)
            nursery.start_soon(watch.drain)
            nursery.start_soon(earlier_rings.keep_start_up, recorder, record)
            nursery.start_soon(checkpoints.keep_boot_log)
            nursery.start_soon(unclean_boots.settle, context)
            nursery.start_soon(server.serve, listener, commands.handle)
            nursery.start_soon(
                _tick, manager, recorder, checkpoints, desktop, usage, watch, nursery
            )
            _announce(manager, recorder)
            priority.stay_resident()
            with trio.CancelScope() as serving:
                if manager.runtime_directory:
                    nursery.start_soon(_end_when_remounted, storage, recorder.state, serving)
                if not early_stops:
                    await anext(stop_signals)
                manager.notify("STOPPING=1")
            with trio.move_on_after(STOP_SECONDS):
                incidents.hurry()
                await watch.drain()
                await incidents.finish()
            nursery.cancel_scope.cancel()
        await checkpoints.end()
        await desktop.end()
        await usage.save()
    return serving.cancelled_caught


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
    manager: ServiceManager,
    recorder: Recorder,
    checkpoints: Checkpoints,
    desktop: Desktop,
    usage: Usage,
    watch: Watch,
    nursery: trio.Nursery,
) -> None:
    """Does the periodic work. Nothing else wakes an idle daemon."""
    longest = min(TICK_SECONDS, (manager.watchdog_seconds or math.inf) / 3)
    overslept = 0.0
    while True:
        manager.notify("WATCHDOG=1")
        soonest = min(source.tick(overslept) for source in watch.sources)
        desktop.tick()
        recorder.requests()
        recorder.note_sleep()
        recorder.note_new_problems()
        recorder.state.save()
        if checkpoints.is_due():
            nursery.start_soon(checkpoints.checkpoint)
        usage.count()
        if checkpoints.is_on and usage.is_due():
            nursery.start_soon(usage.save)
        pause = min(longest, soonest)
        # This clock goes on during sleep.
        wake_at = time.clock_gettime(time.CLOCK_BOOTTIME) + pause
        await trio.sleep(pause)
        overslept = time.clock_gettime(time.CLOCK_BOOTTIME) - wake_at
