"""What the store gives up at its limits, and what it never does."""

import errno
import logging
import os
import shutil
import tempfile
import time
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from flightrec.linux import clock
from flightrec.model.incident import Kind, Manifest, Piece, Role, Severity
from flightrec.model.outcomes import State
from flightrec.store import retention
from flightrec.store.incidents import Store
from flightrec.store.retention import Retention
from flightrec.units import MIB, SECOND

from ..helpers.bare_daemon import run_daemon

DAY, GIB = 86400, 1024 * MIB
BEGAN = datetime.now().astimezone() - timedelta(days=1)


def add(store, kind="hang", size=MIB, dump=0, state="recovered", glitch=False, ahead=0, **fields):
    """Stores the next incident of a boot. Its files are sparse, and so cost this disk nothing."""
    seconds = 100 * (1 + max((i.manifest.monotonic_time for i in store.incidents()), default=0))
    seconds = seconds // (100 * SECOND) + 100
    pieces = {Piece("snapshot-0", Role.SNAPSHOT): size}
    pieces |= (
        {Piece("devcoredump-0", Role.CRASH_DUMP, dump_type="devcoredump"): dump} if dump else {}
    )
    manifest = Manifest(
        **{"signature": kind, "boot_id": "earlier"} | fields,
        kind=Kind(kind),
        time=BEGAN + timedelta(seconds=seconds + ahead),
        monotonic_time=seconds * SECOND,
        outcome_state=State(state),
        is_glitch=glitch,
        pieces=list(pieces),
    )
    directory = store.create(manifest)
    for piece, length in pieces.items():
        (directory / piece.name).touch()
        os.truncate(directory / piece.name, length)
    return directory.name


def trim(store, **settings):
    """Does as a daemon that starts, and gives the IDs that are left."""

    async def scenario(daemon):
        await daemon.housekeeping.trim()

    assert "failed" not in str(run_daemon(store, scenario, **settings)["problems"])
    return [incident.id for incident in store.incidents()]


def with_dumps(store):
    return [it.id for it in store.incidents() if it.manifest.pieces_of(Role.CRASH_DUMP)]


@pytest.fixture(autouse=True)
def disk(store, monkeypatch):
    disk = SimpleNamespace(total=100 * GIB, others=0)

    def statvfs(path):
        free = disk.total - disk.others - sum(incident.size() for incident in store.incidents())
        return SimpleNamespace(f_blocks=disk.total, f_bavail=free, f_frsize=1)

    monkeypatch.setattr(os, "statvfs", statvfs)
    return disk


@pytest.mark.parametrize("second", ["the same", "another"])
def test_two_large_dumps_cost_one_dump_and_no_incident(store, caplog, flightrec, second):
    small = [add(store, kind, MIB // 4) for kind in ("crash", "display", "fault", "hang") * 2]
    large = [add(store, dump=550 * MIB, signature=name) for name in ("the same", second)]
    last = add(store, size=MIB // 4)
    caplog.set_level(logging.INFO)

    assert trim(store) == [*small, *large, last]

    (kept,) = with_dumps(store)
    (stripped,) = set(large) - {kept}
    assert sum(incident.size() for incident in store.incidents()) < 560 * MIB
    assert f"removed the crash dumps of incident {stripped}, 550 MiB, because" in caplog.text
    report = flightrec("show", stripped, "--state-dir", store.root).stdout
    assert "the devcoredump: it was removed, because the store was over 1 GiB" in report


def test_recovered_hangs_make_way_for_each_other_and_not_the_fatal_one(store, caplog):
    others = [add(store, kind, 10 * MIB) for kind in ("crash", "display") * 3]
    add(store, size=30 * MIB)
    fatal = add(store, size=30 * MIB, state="dead")
    repeats = [add(store, size=30 * MIB) for _ in range(35)]
    caplog.set_level(logging.INFO)

    assert trim(store) == [*others, fatal, *repeats[4:]]
    assert caplog.text.count(", hang, because the store was over 1 GiB") == 5


def test_requests_push_out_neither_hangs_nor_other_users_requests(store):
    kept = [add(store), add(store), add(store), add(store, "requested", uid=0)]
    flood = [add(store, "requested", uid=1000) for _ in range(9)]

    assert trim(store, max_store=int(7.5 * MIB)) == kept + flood[-3:]


@pytest.mark.parametrize(
    ("kind", "glitch"), [("requested", False), ("display", True), ("fault", False)]
)
def test_nothing_displaces_a_hang_even_in_a_full_store(store, kind, glitch):
    hangs = [add(store, signature=str(n)) for n in range(3)]

    for _ in range(3):
        newest = add(store, kind, glitch=glitch)
        assert trim(store, max_store=int(3.5 * MIB))[:3] == hangs
        assert newest in trim(store, max_store=int(3.5 * MIB))
        assert len(store.incidents()) <= 5


def test_a_slow_reset_loop_keeps_its_first_occurrence_and_spares_other_hangs(store):
    other, loop = add(store, signature="another"), []
    for _ in range(6):
        loop.append(add(store, signature="loop"))
        left = trim(store, max_store=int(3.5 * MIB))

    assert left == [other, loop[0], loop[-1]]


def test_a_small_disk_bounds_the_store(store, disk):
    disk.total = 256 * MIB
    hangs = [add(store, size=15 * MIB) for _ in range(9)]

    assert trim(store) == [hangs[0], *hangs[-3:]]
    assert Retention(store, GIB, DAY).room_for_dump(for_hang=True) == 64 * MIB


def test_a_small_disk_keeps_only_the_last_boots_ring(store, disk):
    for boot in "abcd":
        store.prepare(boot)
        (ring := store.boot_record(boot).shutdown).parent.mkdir(parents=True)
        ring.touch()
        os.truncate(ring, 20 * MIB)

    assert list(Retention(store, GIB, DAY).stale_boots()) == []
    disk.total = 256 * MIB
    assert [record.id for record in Retention(store, GIB, DAY).stale_boots()] == ["b", "a"]


def make_room(store, size, severity):
    async def scenario(daemon):
        try:
            await daemon.housekeeping.make_room(size, severity)
        except OSError as error:
            refusals.append(error.errno)

    refusals = []
    run_daemon(store, scenario)
    return refusals


def test_the_disk_keeps_room_and_only_a_hang_may_use_it(store, disk):
    hang = add(store)
    disk.total, disk.others = 100 * MIB, 95 * MIB

    assert make_room(store, MIB, Severity.REQUESTED) == [errno.ENOSPC]
    assert make_room(store, MIB, Severity.HANG) == []
    assert [incident.id for incident in store.incidents()] == [hang]


@pytest.mark.parametrize(("others", "is_enough"), [(97, True), (100, False)])
def test_incidents_make_room_only_if_that_is_enough(store, disk, others, is_enough):
    add(store, "requested", size=2 * MIB)
    disk.total, disk.others = 100 * MIB, others * MIB

    assert (make_room(store, 2 * MIB, Severity.HANG) == []) == is_enough
    assert (store.incidents() == []) == is_enough


class Machine:
    """Goes through boots, with a wall clock that can be wrong, and trims as its daemon would."""

    def __init__(self, store, max_bytes=GIB):
        self.store, self.retention = store, Retention(store, max_bytes, 90 * DAY)
        self.true_time, self.boots = time.time(), 0
        self.boot()

    def boot(self, days_off=0, error_days=0, is_synchronised=False):
        self.true_time += days_off * DAY
        self.boots, self.uptime = self.boots + 1, 10
        self.error, self.is_synchronised = error_days * DAY, is_synchronised
        self.store.prepare(f"boot-{self.boots}")

    def run(self, days):
        self.true_time, self.uptime = self.true_time + days * DAY, self.uptime + days * DAY

    def add(self, *arguments, **fields):
        self.run(0.001)
        name = add(self.store, *arguments, **fields)
        incident = self.store.open(name)
        incident.manifest.time = datetime.fromtimestamp(self.true_time + self.error).astimezone()
        incident.manifest.boot_id, incident.manifest.slept = f"boot-{self.boots}", 0
        incident.manifest.monotonic_time = int(self.uptime * SECOND)
        incident.save()
        return name

    def plan(self):
        wall, uptime = int((self.true_time + self.error) * SECOND), int(self.uptime * SECOND)
        with (
            patch.object(time, "time_ns", lambda: wall),
            patch("flightrec.store.incidents.time_ns", lambda: wall),
            patch.object(time, "monotonic_ns", lambda: uptime),
            patch.multiple(clock, boot_id=lambda: f"boot-{self.boots}", slept=lambda: 0),
            patch.object(clock, "is_synchronised", lambda: self.is_synchronised),
        ):
            return self.retention.over_limits(())

    def trim(self):
        for removal in self.plan():
            if removal.is_only_dumps:
                removal.incident.give_up_dumps(removal.reason)
            else:
                self.store.remove(removal.incident.id)
        return sorted(incident.id for incident in self.store.incidents())


@pytest.mark.parametrize("is_synchronised", [False, True])
def test_one_boot_with_the_clock_a_year_ahead_removes_nothing(store, is_synchronised):
    machine, hangs = Machine(store), []
    for error_days in (0, 0, 0, 0, 365, 0, 0):
        machine.boot(1, error_days, is_synchronised)
        hangs.append(machine.add(signature=str(len(hangs))))

        assert machine.trim() == sorted(hangs)


def test_an_incident_grows_old_while_the_machine_runs_whatever_its_clock_says(store):
    machine = Machine(store)
    hang = machine.add()
    for _ in range(3):
        assert machine.trim() == [hang]
        machine.run(31)
        machine.trim()
        machine.boot()

    assert machine.trim() == []


def test_time_switched_off_counts_once_two_boots_with_a_synchronised_clock_agree(store):
    machine = Machine(store)
    machine.boot(is_synchronised=True)
    hang = machine.add()
    machine.trim()

    machine.boot(days_off=100, is_synchronised=True)
    assert machine.trim() == [hang]
    machine.boot(days_off=1, is_synchronised=True)
    assert machine.trim() == []


INCIDENTS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["hang", "hang", "fault", "crash", "display"]),
        "number": st.integers(0, 2),
        "size": st.sampled_from([1, 10, 30]).map(MIB.__mul__),
        "dump": st.sampled_from([0, 0, 5, 60, 550]).map(MIB.__mul__),
        "state": st.sampled_from(["recovered", "recovered", "unknown", "dead"]),
    }
)
BOOTS = st.tuples(st.sampled_from([0, 1, 40]), st.sampled_from([0, 0, 365, -365]), st.booleans())
GRAVITY = {State.RECOVERED: 0, State.UNKNOWN: 1, State.DEAD: 2}


# Shrinking a history of this length would take minutes.
@settings(max_examples=60, phases=[Phase.generate])
@given(
    st.lists(INCIDENTS | INCIDENTS | BOOTS, min_size=8, max_size=30), st.sampled_from([100, 700])
)
def test_the_limits_keep_what_matters_whatever_comes(events, limit_mib):
    root, limit, born = Path(tempfile.mkdtemp()), limit_mib * MIB, {}
    machine = Machine(Store(root), limit)
    try:
        with (
            patch.object(Retention, "_disk", lambda _: (100 * GIB, 50 * GIB)),
            patch.dict(retention.MOST, dict.fromkeys(retention.MOST, 100)),
        ):
            for event in events:
                if isinstance(event, tuple):
                    days_off, error_days, is_synchronised = event
                    # A time service does not vouch for a clock that is wrong.
                    machine.boot(days_off, error_days, is_synchronised and not error_days)
                else:
                    fields = {key: value for key, value in event.items() if key != "number"}
                    name = machine.add(**fields, signature=f"{event['kind']}/{event['number']}")
                    born[name] = machine.true_time
                check_a_trim(machine, limit, born)
    finally:
        shutil.rmtree(root)


def check_a_trim(machine, limit, born):
    def contents():
        found = {it.id: it for it in machine.store.incidents()}
        sizes = {name: it.size() for name, it in found.items()}
        return found, sizes, set(with_dumps(machine.store))

    before, sizes, had_dumps = contents()
    plan = machine.plan()
    machine.trim()
    after, sizes_after, has_dumps = contents()
    if not before:
        return
    newest, total = max(before, key=born.get), sum(sizes_after.values())
    aged = {it.incident.id for it in plan if "older" in it.reason}
    removed, stripped = set(before) - set(after) - aged, (had_dumps - has_dumps) & set(after)

    def alike(name):
        signature = before[name].manifest.signature
        return [it for it in after.values() if it.manifest.signature == signature]

    def gravity(incident):
        return GRAVITY[incident.manifest.outcome_state]

    assert all(machine.true_time - born[name] > 90 * DAY for name in aged)
    assert newest in after or newest in aged
    assert total <= limit + sizes_after.get(newest, 0) + 4096 * len(after)
    if sum(sizes.values()) <= limit:
        assert not removed | stripped
    for removal in (it for it in plan if it.incident.id not in aged and total <= limit):
        is_implied = removal.is_only_dumps and removal.incident.id in removed
        assert is_implied or total + removal.size > limit - 4096, "it need not have gone"
    for name in removed:
        if not any(gravity(it) >= gravity(before[name]) for it in alike(name)):
            # A failure has lost its best record, so the bare reports of the others left no room.
            bare = defaultdict(int)
            for it in after.values():
                size = it.size() - sum(map(it.size_of, it.manifest.pieces_of(Role.CRASH_DUMP)))
                bare[it.manifest.signature] = max(bare[it.manifest.signature], size)
            own = before[name].manifest.signature
            (report,) = (it.size for it in plan if it.incident.id == name and not it.is_only_dumps)
            assert sum((bare | {own: report}).values()) > limit - 4096 * len(before)
