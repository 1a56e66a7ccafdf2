"""The daemon's parts in this process, with its real constants, on a clock that skips each wait."""

import logging
import math
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import trio
import trio.testing

from flightrec.activity.tracker import Tracker
from flightrec.backends.choice import Choice
from flightrec.config import Config
from flightrec.daemon import children, clock, loop, threads
from flightrec.daemon.backends import Backends
from flightrec.daemon.boot.boot import Boot
from flightrec.daemon.capture.incidents import Incidents
from flightrec.daemon.recorder import Recorder
from flightrec.daemon.runtime_state import RuntimeState
from flightrec.daemon.watch import Watch
from flightrec.daemon.watch.waiting_dumps import DumpWatch
from flightrec.detect import log_lines
from flightrec.linux.changed_settings import ChangedSettings
from flightrec.linux.clock import LogClock
from flightrec.model import codec
from flightrec.model.incident import Kind
from flightrec.model.signals import Signal, Weight

# The seconds that each boot's daemons have skipped so far, so that its clock never goes back.
_skipped = defaultdict(float)


async def _skip_waits(mock_clock, is_working):
    """Jumps to the next deadline unless a thread or child is at work, which takes real time."""
    limiters = trio.to_thread.current_default_thread_limiter(), threads.limiter()
    while True:
        await trio.testing.wait_all_tasks_blocked()
        wait = trio.lowlevel.current_statistics().seconds_to_next_deadline
        if any(it.borrowed_tokens for it in limiters) or is_working() or wait == math.inf:
            await trio.sleep(0.002)
        else:
            mock_clock.jump(max(wait, 0))


class _Bugs(logging.Handler):
    """The daemon survives an exception of any kind. A test must not."""

    def __init__(self):
        super().__init__()
        self.found = []

    def emit(self, record):
        self.found += [record.exc_info[1]] if record.exc_info else []


def run_daemon(store, scenario, *, backend=None, boot_id=None, expects_bugs=False, **settings):
    """Returns the status, once every capture and release has ended or the scenario calls kill().

    The next daemon on the same store has this one's state, as after a restart.
    """
    runtime = store.root.with_name(f"{store.root.name}-run-{boot_id}")
    runtime.mkdir(exist_ok=True)
    mock_clock, running, started = trio.testing.MockClock(rate=1), [], children.started
    mock_clock.jump(time.monotonic() + _skipped[runtime])

    @asynccontextmanager
    async def counted(command, **options):
        # The collectors' parent only waits for requests.
        is_at_work = command[-1] != "flightrec.collect"
        running.extend([command] * is_at_work)
        try:
            async with started(command, **options) as child:
                yield child
        finally:
            if is_at_work:
                running.remove(command)

    async def main():
        config = Config(state_dir=store.root, **settings)
        backends = Backends(
            Choice(backend), config, ChangedSettings(store.root / "settings", "boot"), []
        )
        recorder = Recorder(config, backends, Tracker(), RuntimeState.load(runtime), LogClock([]))
        recorder.boot_id = boot_id or recorder.boot_id
        async with trio.open_nursery() as outer:
            async with trio.open_nursery() as nursery:
                context = loop.assemble(config, recorder, nursery, runtime)
                forks = context.collectors._fork_server
                outer.start_soon(_skip_waits, mock_clock, lambda: running or forks._running)
                incidents = Incidents(context)
                await incidents.resume()
                boot = Boot(context, has_checkpoints=config.checkpoints)
                watch = Watch(recorder, incidents, boot=boot)
                watch.sources.append(DumpWatch(watch))
                parts = {"context": context, "incidents": incidents, "watch": watch, "boot": boot}
                await scenario(
                    SimpleNamespace(**vars(context), **parts, kill=nursery.cancel_scope.cancel)
                )
            outer.cancel_scope.cancel()
        return codec.to_json(recorder.status())

    bugs = _Bugs()
    logging.getLogger("flightrec").addHandler(bugs)
    try:
        with (
            patch.object(children, "started", counted),
            patch.object(time, "monotonic_ns", lambda: round(mock_clock.current_time() * 1e9)),
            # Nothing of a test's is for this machine's journal.
            patch("flightrec.daemon.capture.announcer.JOURNAL_SOCKET", str(runtime / "journal")),
        ):
            status = trio.run(main, clock=mock_clock)
    finally:
        logging.getLogger("flightrec").removeHandler(bugs)
        _skipped[runtime] = mock_clock.current_time() - time.monotonic()
    if bugs.found and not expects_bugs:
        raise bugs.found[0]
    return status


async def captures_end(daemon):
    await eventually(lambda: not any(record.is_open for record in daemon.records))
    await daemon.records.flush()


async def eventually(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        await trio.sleep(0.1)
    return value


def logged(daemon, *lines):
    """Has the kernel say these now, and gives the incident that the last is part of."""
    for line in lines:
        record = daemon.incidents.report(log_lines.signal_in(line, clock.now()))
    return record


def signal(kind="hang", **fields):
    plain = Signal(time.monotonic_ns(), Kind(kind), Weight.CAUSE, "it failed", "x", "i915", "gpu0")
    return replace(plain, **fields)


def copies(incident):
    return [
        (incident.path(p).read_bytes(), p.is_whole)
        for p in incident.manifest.pieces_of("crash-dump")
    ]
