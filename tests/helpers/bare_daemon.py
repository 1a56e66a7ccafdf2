"""The daemon's parts in this process, so that a test can signal what it likes and skip waits."""

import time
from dataclasses import replace
from types import SimpleNamespace

import trio

from flightrec.activity.tracker import Tracker
from flightrec.backends.choice import Choice
from flightrec.config import Config
from flightrec.daemon.backends import Backends
from flightrec.daemon.capture.collectors import Collectors
from flightrec.daemon.capture.context import Context
from flightrec.daemon.capture.incidents import Incidents
from flightrec.daemon.capture.kernel_dumps import KernelDumps
from flightrec.daemon.capture.recoveries import Recoveries
from flightrec.daemon.capture.storage import Storage
from flightrec.daemon.recorder import Recorder
from flightrec.daemon.runtime_state import RuntimeState
from flightrec.daemon.watch import Watch
from flightrec.daemon.watch.waiting_dumps import DumpWatch
from flightrec.linux.changed_settings import ChangedSettings
from flightrec.linux.clock import LogClock
from flightrec.model import codec
from flightrec.model.incident import Kind
from flightrec.model.signals import Signal, Weight


def run_daemon(store, scenario, *, backend=None, boot_id=None, clock=None, **settings):
    """Returns the status, once every capture and release has ended or the scenario calls kill().

    The next daemon on the same store has this one's state, as after a restart.
    """
    runtime = store.root.with_name(f"{store.root.name}-run-{boot_id}")
    runtime.mkdir(exist_ok=True)

    async def main():
        config = Config(state_dir=store.root, **settings)
        backends = Backends(
            Choice(backend), config, ChangedSettings(store.root / "settings", "boot"), []
        )
        recorder = Recorder(config, backends, Tracker(), RuntimeState.load(runtime), LogClock([]))
        recorder.boot_id = boot_id or recorder.boot_id
        storage = Storage(config, recorder.problems, runtime)
        announcer, recoveries = SimpleNamespace(announce=lambda _: None), Recoveries()
        async with trio.open_nursery() as nursery:
            dumps = KernelDumps(nursery, release=config.release_dumps)
            context = Context(
                recorder, storage, dumps, Collectors(recoveries.is_unsafe), announcer, recoveries
            )
            incidents = Incidents(context, nursery)
            await incidents.resume()
            parts = {"context": context, "incidents": incidents}
            parts["waiting_dumps"] = DumpWatch(Watch(recorder, incidents))
            await scenario(
                SimpleNamespace(**vars(context), **parts, kill=nursery.cancel_scope.cancel)
            )
        return codec.to_json(recorder.status())

    return trio.run(main, clock=clock)


async def captures_end(daemon):
    while daemon.storage.busy:
        await trio.sleep(0.01)


async def eventually(condition):
    with trio.fail_after(120):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value


def signal(kind="hang", **fields):
    plain = Signal(time.monotonic_ns(), Kind(kind), Weight.CAUSE, "it failed", "x", "i915", "gpu0")
    return replace(plain, **fields)


def copies(incident):
    return [
        (incident.path(p).read_bytes(), p.is_whole)
        for p in incident.manifest.pieces_of("crash-dump")
    ]
