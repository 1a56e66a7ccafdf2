"""The power goes at random points of captures, checkpoints and trimming.

A stopped QEMU has written just what a killed one would have. So one boot gives many cuts: all
but the last are copies of the disk, taken while QEMU is stopped.
"""

import json
import os
import random
import re
import shutil
import subprocess
import time
from collections import Counter

import pytest

from flightrec.report.assemble import assemble
from flightrec.report.privacy import Reader
from flightrec.store import recurrence
from flightrec.store.incidents import Store
from flightrec.store.snapshots import Snapshot

from ..conftest import FLIGHTREC
from ..helpers.vm.guest import Guest
from ..helpers.vm.machine import wait_for
from .test_hangs import DUMP_BYTES, dump_of

CAPTURES = """
echo routine 20000 > /dev/fr_test
echo stored $(flightrec trigger first) > /dev/console
echo hang > /dev/fr_test
echo stored $(flightrec trigger crashed) > /dev/console
flightrec trigger --wait again; echo all synced > /dev/console
"""
MOST_CUTS = 150
ROUNDS = """while :; do
flightrec mark $((++n)); flightrec checkpoint && echo checkpointed $n > /dev/console
echo routine 8000 > /dev/fr_test; echo stored $(flightrec trigger --wait round) > /dev/console
done"""


def recovered(disk, directory):
    """The store as the next boot would find it, after ext4 has replayed its journal."""
    directory.mkdir()
    check = subprocess.run(["/sbin/e2fsck", "-p", disk], capture_output=True, text=True)
    assert check.returncode in (0, 1), check.stdout
    extract = ["/sbin/debugfs", "-R", f"rdump / {directory}", disk]
    subprocess.run(extract, check=True, capture_output=True)
    disk.unlink()
    return Store(directory)


def check(store):
    """Returns how far each incident had got."""
    incidents, errors = store.scan()
    assert errors == []
    for incident in incidents:
        report = assemble(incident, [], Reader(), earliest=None, is_complete=False)
        names = [piece.name for piece in incident.manifest.pieces]
        assert not [text for text in report.stored.missing if text.split(":")[0] in names]
        assert report.boots[0].timeline.torn == 0
        assert any(entry.source == "ring" for entry in report.boots[0].timeline.entries())
        for piece in incident.manifest.pieces_of("crash-dump"):
            assert incident.path(piece).read_bytes() == dump_of(DUMP_BYTES)
        for piece in incident.manifest.pieces_of("kernel-log")[:1]:
            assert re.fullmatch(rb"(\d+,\d+,.*\n( .*\n)*)+", incident.path(piece).read_bytes())
        yield incident.manifest.kind, len(names)


def after_a_write(guest, pauses):
    """Between writes, every cut is the same."""
    before, deadline = guest.spare_disk.stat().st_mtime_ns, time.monotonic() + 2
    while guest.spare_disk.stat().st_mtime_ns == before and time.monotonic() < deadline:
        time.sleep(0.001)
    time.sleep(pauses.uniform(0, 0.02))


def cut(guest, disk):
    """Returns a copy of the disk, and what had been announced by then."""
    subprocess.run(["cp", "--sparse=always", guest.spare_disk, disk], check=True)
    return disk, guest.console()


def announced(word, console):
    return re.findall(rf"^{word} (\S+)\r?\n", console, re.MULTILINE)


@pytest.mark.xdist_group("6.1")
def test_every_incident_opens_and_every_announced_piece_is_whole(boot, tmp_path):
    guest = boot("6.1", "6.1", Guest.install_wheel)
    guest.mount_spare_disk()
    guest.fresh_daemon('size = "1M"')
    pauses, cuts = random.Random(4), []

    guest.start(CAPTURES)
    while "all synced" not in guest.console() and len(cuts) < MOST_CUTS:
        after_a_write(guest, pauses)
        with guest.stopped():
            cuts.append(cut(guest, tmp_path / f"disk-{len(cuts)}"))
    guest.start("flightrec trigger last")
    after_a_write(guest, pauses)
    guest.kill()
    cuts.append(cut(guest, tmp_path / "last"))

    stages = Counter()
    for disk, console in cuts:
        store = recovered(disk, disk.with_suffix(".store"))
        assert set(announced("stored", console)) <= {it.id for it in store.incidents()}
        stages.update(check(store))
    assert len(stages) >= 6, "the cuts fell at different points"
    dump = subprocess.check_output([*FLIGHTREC, "dump", "--json", "--state-dir", store.root])
    assert json.loads(dump)["incident"]["kind"] == "hang"


def marks_in_checkpoints(store):
    (record,) = map(store.boot_record, store.boots())
    assert list(record.damage(is_over=False)) == []
    for snapshot in map(Snapshot.open, record.checkpoints()):
        yield from (note.text for note in snapshot.info.notes if note.source == "mark")


@pytest.mark.xdist_group("cuts while trimming")
def test_checkpoints_and_trimming_lose_nothing_that_was_announced(boot, tmp_path):
    guest = boot("cuts while trimming", "6.12", Guest.install_wheel)
    guest.mount_spare_disk()
    guest.fresh_daemon('size = "256K"\nmax_store = "2M"')
    pauses, removed, checkpoints = random.Random(17), [], []

    guest.start(ROUNDS)
    wait_for(lambda: len(announced("stored", guest.console())) > 2, "the store to fill", 300)
    least = int(os.environ.get("FLIGHTREC_POWER_CUTS", "40"))
    for number in range(least + MOST_CUTS):
        if number >= least and removed[0] < removed[-1]:
            break
        after_a_write(guest, pauses)
        with guest.stopped():
            disk, console = cut(guest, tmp_path / f"disk-{number}")
        store = recovered(disk, disk.with_suffix(".store"))

        stored, present = announced("stored", console), {it.id for it in store.incidents()}
        assert list(check(store))
        assert stored[-1] in present
        removed.append(len(set(stored) - present))
        tally = recurrence.of_signature(store, store.find(stored[-1]))
        assert tally["incidents"] >= len(stored), "what the limit removed is still counted"
        checkpoints.append(announced("checkpointed", console))
        assert set(checkpoints[-1]) <= set(marks_in_checkpoints(store))
        shutil.rmtree(store.root)
    assert removed[0] < removed[-1]
    assert len(checkpoints[0]) < len(checkpoints[-1])
