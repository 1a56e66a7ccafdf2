"""A capture outlives its daemon, a machine that is too busy, and a disk that refuses."""

import errno
import io
import os
from pathlib import Path

import pytest
import trio

from flightrec import durable
from flightrec.daemon.capture import gatherer, steps
from flightrec.errors import FlightrecError
from flightrec.linux import clock
from flightrec.report.answers import answer
from flightrec.report.query import Query
from flightrec.store import manifests
from flightrec.store.incidents import Store

from ...helpers.bare_daemon import copies, eventually, run_daemon, signal

DUMP = b"the crash dump"


@pytest.fixture(autouse=True)
def waiting_dump(sysfs):
    sysfs.devcoredump("devcd1", sysfs.device("gpu0", "i915", card="card0")).write_bytes(DUMP)


async def restart(daemon):
    await daemon.watch.drain()


def names(incident):
    return {piece.name for piece in incident.manifest.pieces}


def assert_one_whole_hang(store):
    (incident,) = store.incidents()
    assert (incident.manifest.signal, incident.manifest.is_complete) == ("it failed", True)
    assert copies(incident) == [(DUMP, True)]
    assert {"snapshot-0", "snapshot-1", "system.json"} <= names(incident)


@pytest.mark.parametrize("writes", range(8))
def test_a_capture_that_is_cut_short_at_any_write_is_finished(store, monkeypatch, writes):
    written, write_manifest = [], manifests.write

    def counted(*arguments):
        write_manifest(*arguments)
        written.append(arguments)

    monkeypatch.setattr(manifests, "write", counted)

    async def die(daemon):
        daemon.incidents.report(signal())
        if writes:
            await eventually(lambda: len(written) >= writes)
        daemon.kill()

    run_daemon(store, die, release_dumps=False)
    run_daemon(store, restart, release_dumps=False)

    assert_one_whole_hang(store)


def test_a_stop_saves_everything_without_waiting_for_the_aftermath(store, monkeypatch):
    monkeypatch.setattr(steps, "AFTERMATH_SECONDS", 3600)

    async def stop(daemon):
        daemon.incidents.report(signal())
        daemon.incidents.hurry()
        with trio.fail_after(3000):
            await daemon.watch.drain()
            await daemon.incidents.finish()
        daemon.kill()

    run_daemon(store, stop)

    assert_one_whole_hang(store)


def test_evidence_that_came_too_slowly_is_asked_for_again(store, monkeypatch):
    def missing():
        out = io.BytesIO()
        answer(Query("show", store.incidents()[0].id), store, None, out)
        return [line for line in out.getvalue().decode().splitlines() if "no answer" in line]

    async def scenario(daemon):
        with monkeypatch.context() as busy:
            busy.setattr(gatherer, "slowdown", lambda: 0)
            await daemon.incidents.report(signal(process="x", pid=os.getpid())).synced()
            assert len(missing()) == 7

    run_daemon(store, scenario, release_dumps=False)

    assert missing() == []
    assert_one_whole_hang(store)


@pytest.fixture
def full_disk(store, monkeypatch):
    """Gives the function that makes room."""
    refusing, publish = [store.root], durable.Draft.publish

    def publish_if_there_is_room(draft):
        if any(map(Path(draft.file.name).is_relative_to, refusing)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        publish(draft)

    monkeypatch.setattr(durable.Draft, "publish", publish_if_there_is_room)
    return refusing.clear


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_hang_that_waits_for_the_disk_leads_reports_and_is_stored_later(
    store, full_disk, is_restarted
):
    memory = []

    async def scenario(daemon):
        with pytest.raises(FlightrecError, match="No space left"):
            await daemon.incidents.report(signal()).stored()
        memory.append(daemon.storage.in_memory)
        out = io.BytesIO()
        answer(Query("dump"), Store(store.root, *memory), None, out)
        assert out.getvalue().startswith(b"flightrec report: GPU hang")
        assert b"waits in memory for the disk" in out.getvalue()
        (daemon.kill if is_restarted else full_disk)()

    run_daemon(store, scenario, release_dumps=False)
    full_disk()
    run_daemon(store, restart, release_dumps=False)

    assert_one_whole_hang(store)
    assert memory[0].incidents() == []


def test_another_boots_unfinished_capture_is_left_as_it_is(store):
    async def die(daemon):
        await daemon.incidents.report(signal("display")).stored()
        daemon.kill()

    async def idle(daemon):
        pass

    run_daemon(store, die, boot_id="earlier")
    (before,) = store.incidents()
    run_daemon(store, idle, boot_id=clock.boot_id())

    assert [incident.manifest for incident in store.incidents()] == [before.manifest]
