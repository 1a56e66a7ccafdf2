"""The power goes at random points of a capture. This kills its guest.

A stopped QEMU has written just what a killed one would have. So one boot gives many cuts: all
but the last are copies of the disk, taken while QEMU is stopped.
"""

import json
import random
import re
import subprocess
import time
from collections import Counter

import pytest

from flightrec.report.assemble import assemble
from flightrec.store.incidents import Store

from ..conftest import FLIGHTREC
from ..helpers.vm.guest import Guest
from .test_hangs import DUMP_BYTES, dump_of

CAPTURES = """
echo routine 20000 > /dev/fr_test
echo stored $(flightrec trigger first) > /dev/console
echo hang > /dev/fr_test
echo stored $(flightrec trigger crashed) > /dev/console
flightrec trigger --wait again; echo all synced > /dev/console
"""
MOST_CUTS = 150


def recovered(disk, directory):
    """The store as the next boot would find it, after ext4 has replayed its journal."""
    directory.mkdir()
    check = subprocess.run(["/sbin/e2fsck", "-p", disk], capture_output=True, text=True)
    assert check.returncode in (0, 1), check.stdout
    extract = ["/sbin/debugfs", "-R", f"rdump /incidents {directory}", disk]
    subprocess.run(extract, check=True, capture_output=True)
    disk.unlink()
    return Store(directory)


def check(store, announced):
    """Returns how far each incident had got."""
    incidents, errors = store.scan()
    assert errors == []
    assert set(announced) <= {incident.id for incident in incidents}
    for incident in incidents:
        report = assemble(incident, earliest=None, is_complete=False)
        names = [piece.name for piece in incident.manifest.pieces]
        assert not [text for text in report.stored.missing if text.split(":")[0] in names]
        assert report.boots[0].timeline.torn == 0
        assert any(entry.source == "ring" for entry in report.boots[0].timeline.entries())
        for piece in incident.manifest.pieces_of("crash-dump"):
            assert incident.path(piece).read_bytes() == dump_of(DUMP_BYTES)
        for piece in incident.manifest.pieces_of("kernel-log")[:1]:
            assert re.fullmatch(rb"(\d+,\d+,.*\n( .*\n)*)+", incident.path(piece).read_bytes())
        yield incident.manifest.kind, len(names)


@pytest.mark.xdist_group("6.1")
def test_every_incident_opens_and_every_announced_piece_is_whole(boot, tmp_path):
    guest = boot("6.1", "6.1", Guest.install_wheel)
    guest.mount_spare_disk()
    guest.fresh_daemon('size = "1M"')
    pauses, cuts = random.Random(4), []

    def after_a_write():
        """Between writes, every cut is the same."""
        before, deadline = guest.spare_disk.stat().st_mtime_ns, time.monotonic() + 2
        while guest.spare_disk.stat().st_mtime_ns == before and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(pauses.uniform(0, 0.02))

    def cut():
        disk = tmp_path / f"disk-{len(cuts)}"
        subprocess.run(["cp", "--sparse=always", guest.spare_disk, disk], check=True)
        cuts.append((disk, re.findall(r"^stored (\S+)\r?\n", guest.console(), re.MULTILINE)))

    guest.start(CAPTURES)
    while "all synced" not in guest.console() and len(cuts) < MOST_CUTS:
        after_a_write()
        with guest.stopped():
            cut()
    guest.start("flightrec trigger last")
    after_a_write()
    guest.kill()
    cut()

    stages = Counter()
    for disk, announced in cuts:
        store = recovered(disk, disk.with_suffix(".store"))
        stages.update(check(store, announced))
    assert len(stages) >= 6, "the cuts fell at different points"
    dump = subprocess.check_output([*FLIGHTREC, "dump", "--json", "--state-dir", store.root])
    assert json.loads(dump)["incident"]["kind"] == "hang"
