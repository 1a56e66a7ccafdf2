"""What is made of recorded jobs, frames and buffers. vm/test_activity.py tests the recording."""

import ctypes
import io
import mmap
import os
import re
import shutil

import pytest

from flightrec.activity import stored
from flightrec.activity.frames import paces, percentile
from flightrec.activity.live import Live, LiveTables
from flightrec.activity.model import Frame, Job, Owner
from flightrec.activity.stuck import IN_A_HANG_NS, stuck_job
from flightrec.detect.grouping import Group
from flightrec.ebpf import tables
from flightrec.report import activity, activity_text
from flightrec.report.json_keys import Moment
from flightrec.store.snapshots import Snapshot

from ..conftest import SAMPLES
from ..helpers.bare_daemon import signal

MS = 10**6
NOW = 60_000 * MS
PERIOD = 16 * MS
GAME = Owner(7, "game")


def job(ago, ring="gfx", *, waited=0, ended_ago=None, error=0, family="drm_sched"):
    queued = NOW - ago * MS
    started = None if waited is None else queued + waited * MS
    completed = None if ended_ago is None else NOW - ended_ago * MS
    return Job("gpu0", ring, family, 1, ago, GAME, queued, started, completed, None, error)


@pytest.mark.parametrize(
    ("suspect", "others"),
    [
        (job(2000), [job(1000), job(5000, waited=None), job(9000, ended_ago=3000)]),
        (job(2000), [job(3000, waited=2500)]),
        (job(2000), [job(30000, "compute")]),
        (job(2000, "sdma", ended_ago=-5, error=62), [job(30000, "compute")]),
        (job(2000, "sdma", ended_ago=10, error=62), [job(1000, "compute")]),
        (job(2000, "controlq", waited=None, family="virtio"), []),
        (None, [job(100), job(5000, waited=None), job(-5), job(3000, ended_ago=1)]),
        (None, [job(9000, ended_ago=7000, error=62), job(50, ended_ago=1, error=3)]),
    ],
)
def test_which_job_is_stuck(suspect, others):
    jobs = [*others, *filter(None, [suspect])]

    found = stuck_job(jobs, NOW, least_ns=IN_A_HANG_NS, signal="ring gfx timeout, seq=1")

    assert found == suspect


def test_the_kernel_outranks_an_inference_and_an_inference_the_committer():
    def blamed():
        return group.verdict.process, group.verdict.process_role

    group = Group.of(signal("display", process="weston", pid=1, process_role="committer"))
    group.infer("game", 7)
    assert blamed() == ("game", "inferred")
    group.add(signal("display", process="weston", pid=1, process_role="committer"))
    assert blamed() == ("game", "inferred")
    group.add(signal("hang"))
    assert blamed() == (None, "named"), "the hang may be another job's"
    group.infer("game", 7)
    group.add(signal("hang", process="blender", pid=9))
    group.infer("game", 7)
    assert blamed() == ("blender", "named")


@pytest.mark.parametrize("is_counted", [True, False])
def test_missed_vblanks_are_not_counted_in_a_pause(is_counted):
    def frame(vblank, latency, crtc=0):
        flipped, sequence = NOW + vblank * PERIOD, (vblank - 2) % 2**32 or 2**32
        return Frame(
            0, crtc, GAME, flipped - latency * MS, flipped, is_counted * sequence or None, PERIOD
        )

    frames = [frame(0, 5), frame(1, 5), frame(2, 5, crtc=1), frame(4, 5), frame(100, 40)]

    assert [(p.interval, p.missed_vblanks) for p in paces(frames)] == [
        (None, 0),
        (PERIOD, 0),
        (None, 0),
        (3 * PERIOD, 2),
        (None, 2),
    ]


def test_percentiles_are_values_that_occurred():
    assert [percentile(range(1, 201), p) for p in (0, 50, 99, 100)] == [1, 100, 198, 200]


@pytest.fixture
def memory():
    """Stands in for the map: its descriptor, and its contents."""
    with os.fdopen(os.memfd_create("tables"), "r+b") as file:
        file.truncate(ctypes.sizeof(tables.Tables))
        yield file.fileno(), tables.Tables.from_buffer(mmap.mmap(file.fileno(), 0))


def end_job(shared, **fields):
    position = shared.header.jobs_ended
    shared.header.jobs_ended += 1
    shared.ended_jobs[position % tables.ENDED_JOBS] = tables.Job(position + 1, **fields)


def test_a_live_reader_gets_each_finished_job_once(memory):
    fd, shared = memory
    live = Live(fd)
    shared.job_fences[5], shared.open_jobs[5] = 0xF00, tables.Job(1, queued=10)
    seen = [live.read().jobs]
    shared.open_jobs[5].completed = 20
    seen += [live.read().jobs, live.read().jobs]
    shared.job_fences[5] = 0
    end_job(shared, queued=10, completed=20, retired=30)
    seen += [live.read().jobs, live.read().jobs]

    assert [[job.completed for job in jobs] for jobs in seen] == [[None], [20], [], [], []]


def test_a_ring_that_has_wrapped_gives_its_newest_and_none_that_is_half_written(memory):
    fd, shared = memory
    for queued in range(1, tables.ENDED_JOBS + 101):
        end_job(shared, queued=queued, completed=queued)
    shared.ended_jobs[99].number = 0

    assert [job.queued for job in Live(fd).read().jobs] == list(range(101, tables.ENDED_JOBS + 100))


def test_the_jobs_of_a_gpu_that_has_gone_are_over(memory):
    fd, shared = memory
    for slot, device in enumerate((b"gone", b"there"), 1):
        shared.job_fences[slot], shared.open_jobs[slot] = slot, tables.Job(1, slot, device=device)

    with LiveTables(fd, writable=True) as live:
        live.abandon_jobs(50, unless_on={"there"})
        index = live.copy(copy := io.BytesIO(), {})

    ends = {job.device: job.ended for job in stored.jobs((copy.getbuffer(), index))}
    assert ends == {"gone": 50, "there": None}


@pytest.fixture
def sample(tmp_path):
    """From a guest's Linux 6.12. Never change it."""
    shutil.copytree(SAMPLES / "activity-1", tmp_path / "state")
    (directory,) = (tmp_path / "state/incidents").iterdir()
    return directory


def test_a_stored_incident_names_the_owners(flightrec, sample):
    report = flightrec("show", sample.name, "--state-dir", sample.parents[1]).stdout

    for line in (
        r"Process +culprit, pid \d+ \(inferred from the stuck job, .*; has exited\)",
        r" +oldest > +\d+:1 .* culprit, .* running for 1\.\d+ s; failed with ETIME .* later",
        r" +\d+:1 .* victim, .* waiting to start; completed .* later",
        r" +0000:00:02.0 +comp_1.0.0 +\d+:2 .* bystander, pid \d+ \(has exited\)",
        r" +card0 CRTC 0: \d+ frames? in .*",
        r" +maker, pid \d+ \(has exited\): 1000 KiB in 1 buffer",
        r" +1000 KiB +card0 +last used by mapper, pid \d+: mapping, .*; shared with mapper, .*",
        r" +unknown \(older than the recording\): 3.9 MiB in 1 buffer",
        r" +mapper, pid \d+: .* on fr_meter \(fr_meter\)",
        r" +copy +busy for 123.46 ms",
    ):
        assert re.search(f"^{line}$", report, re.MULTILINE), line


def test_a_moment_before_a_snapshot_is_not_given_the_snapshots_buffers(sample):
    snapshot = Snapshot.open(min(sample.glob("snapshot-*")))

    def titles(moment, time=None):
        view = activity.of_present(snapshot, moment, [], time)
        lines = activity_text.lines(view, everything=True)
        return {line.split()[0] for line in lines if line.startswith(("Frames", "Buff", "Clie"))}

    assert titles(Moment.NOW) == {"Frames", "Buffers,", "Clients,"}
    assert titles(Moment.SHUTDOWN) == {"Frames", "Buffers,"}
    assert titles(Moment.PRESS, snapshot.info.time - 1000 * MS) == {"Frames"}


def test_a_name_stays_text_and_is_redacted(flightrec, sample):
    for snapshot in sample.glob("snapshot-*"):
        named = snapshot.read_bytes().replace(b"victim\0\0\0\0\0\0", b"\n\x1b[2J\xff== End")
        snapshot.write_bytes(named.replace(b"bystander", b"testbox-x"))
    command = ("show", sample.name, "--state-dir", sample.parents[1])

    text, (boot,) = flightrec(*command).stdout, flightrec.json(*command)["boots"]

    assert r"\n\x1b[2J\xff== End, pid" in text
    assert "\x1b" not in text
    assert "testbox" not in text + str(boot)
    assert boot["jobs"][-1]["process"] == "\n\x1b[2J\\xff== End"
