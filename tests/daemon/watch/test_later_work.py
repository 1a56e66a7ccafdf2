"""Which later work shows that a hung GPU has recovered. A guest runs real jobs."""

from dataclasses import replace

import pytest

from flightrec.activity.model import DRIVER, Activity, Frame, Job
from flightrec.daemon.watch.later_work import recovery_in
from flightrec.detect.grouping import Group
from flightrec.model.system import Gpu
from flightrec.units import SECOND

from ...helpers.bare_daemon import signal

GPUS = [Gpu("gpu0", "i915", "card0"), Gpu("gpu1", "i915", "card1")]


def job(queued, completed=None, error=0, device="gpu0"):
    times = queued * SECOND, queued * SECOND, completed and completed * SECOND
    return Job(device, "rcs0", "i915", 1, 1, DRIVER, *times, error=error)


def flip(second, card=0):
    return Frame(card, 1, None, None, second * SECOND)


@pytest.mark.parametrize(
    ("jobs", "frames", "recovered_at"),
    [
        ([job(90, 100, error=5), job(102, 103), job(104, 105)], [], 103),
        ([], [flip(99), flip(104)], 104),
        ([job(102, 103, error=5)], [], None),
        ([job(102)], [], None),
        ([job(99, 103)], [], None),
        ([job(102, 103, device="gpu1")], [flip(104, card=1)], None),
        ([job(90), job(102, 103)], [], None),
        ([job(90, 100, error=5)], [flip(104)], None),
    ],
)
def test_only_later_work_of_that_gpu_that_went_well(jobs, frames, recovered_at):
    ending = recovery_in(Activity(0, jobs, frames), Group.of(signal(time=100 * SECOND)), GPUS)

    assert (ending and ending.time / SECOND) == recovered_at


def test_work_between_two_hangs_says_nothing_of_the_second_and_a_glitch_hides_none():
    hang, work = Group.of(first := signal(time=100 * SECOND)), Activity(0, [job(102, 103)])

    hang.add(signal("display", time=110 * SECOND, is_glitch=True))
    assert recovery_in(work, hang, GPUS)
    hang.add(replace(first, time=120 * SECOND))
    assert not recovery_in(work, hang, GPUS)
