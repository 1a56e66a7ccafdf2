"""What the store gives up at its limits, and what it never does."""

import errno
import os
from datetime import timedelta
from types import SimpleNamespace

import pytest

from flightrec.model.incident import Severity
from flightrec.store import retention as module
from flightrec.store.incidents import Store
from flightrec.store.retention import Retention

from .test_incidents import add

MB = 10**6


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def retention(store):
    return Retention(store, max_bytes=int(3.5 * MB), max_age=timedelta(days=90))


def trim(retention, newcomer):
    retention.trim(retention.store.open(newcomer).manifest.severity, {newcomer})
    return [incident.id for incident in retention.store.incidents()]


def test_requests_push_out_neither_hangs_nor_other_users_requests(store, retention, monkeypatch):
    monkeypatch.setitem(module.MOST, Severity.REQUESTED, 3)
    kept = [add(store, "hang", days_ago=3), add(store, "requested", days_ago=2, uid=0)]
    flood = [add(store, "requested", days_ago=1 - n / 10, uid=1000) for n in range(5)]

    assert trim(retention, flood[-1]) == kept + flood[-2:]


@pytest.mark.parametrize(
    ("kind", "glitch"), [("requested", False), ("display", True), ("fault", False)]
)
def test_nothing_displaces_a_hang_even_in_a_full_store(store, retention, kind, glitch):
    hangs = [add(store, "hang", days_ago=9 - n, size=MB, signature=str(n)) for n in range(3)]

    for days_ago in (3, 2, 1):
        newest = add(store, kind, days_ago, size=MB, glitch=glitch)
        assert trim(retention, newest) == [*hangs, newest]


def test_a_hang_displaces_the_least_first(store, retention):
    add(store, "display", days_ago=1, size=MB, glitch=True)
    kept = [add(store, "hang", days_ago=5, size=MB), add(store, "requested", days_ago=4, size=MB)]
    newest = add(store, "hang", size=MB)

    assert trim(retention, newest) == [*kept, newest]


def test_a_slow_reset_loop_keeps_its_first_occurrence_and_spares_other_hangs(store, retention):
    other = add(store, "hang", days_ago=9, size=MB, signature="another")
    loop = []
    for n in range(6):
        loop.append(add(store, "hang", days_ago=8 - n, size=MB, signature="loop"))
        left = trim(retention, loop[-1])

    assert left == [other, loop[0], loop[-1]]


def test_old_incidents_go_unless_the_clock_may_be_wrong(store, retention):
    for boot in ("long ago", "last", "this"):
        store.prepare(boot)
    add(store, "hang", days_ago=91, boot_id="long ago")
    kept = [add(store, "hang", days_ago=9000, boot_id="last"), add(store, "hang", days_ago=89)]

    assert trim(retention, kept[-1]) == kept


@pytest.fixture
def disk(store, monkeypatch):
    """Of 100 MB, so that 5 MB are to stay free."""
    disk = SimpleNamespace(others=0)

    def statvfs(path):
        free = 100 * MB - disk.others - sum(incident.size() for incident in store.incidents())
        return SimpleNamespace(f_blocks=100 * MB, f_bavail=free, f_frsize=1)

    monkeypatch.setattr(os, "statvfs", statvfs)
    return disk


def test_the_disk_keeps_room_and_only_a_hang_may_use_it(store, retention, disk):
    hang = add(store, "hang", size=MB)
    disk.others = 95 * MB

    with pytest.raises(OSError, match="nearly full") as refusal:
        retention.make_room(MB, Severity.REQUESTED, ())
    retention.make_room(MB, Severity.HANG, ())

    assert refusal.value.errno == errno.ENOSPC
    assert [incident.id for incident in store.incidents()] == [hang]


@pytest.mark.parametrize(("others", "is_enough"), [(97, True), (100, False)])
def test_incidents_make_room_only_if_that_is_enough(store, retention, disk, others, is_enough):
    add(store, "requested", size=2 * MB)
    disk.others = others * MB

    if is_enough:
        retention.make_room(2 * MB, Severity.HANG, ())
    else:
        with pytest.raises(OSError, match="nearly full"):
            retention.make_room(2 * MB, Severity.HANG, ())

    assert (store.incidents() == []) == is_enough
