"""When a pending commit counts as stuck. The guests freeze a real display."""

import math
import time
from types import SimpleNamespace

import pytest
import trio

from flightrec.daemon.runtime_state import RuntimeState
from flightrec.daemon.watch import Watch
from flightrec.daemon.watch.commits import StallWatch
from flightrec.ebpf.commits import Commit
from flightrec.linux import processes
from flightrec.model.signals import Weight
from flightrec.units import SECOND

from ...helpers.bare_daemon import eventually


@pytest.fixture
def kernel(monkeypatch, sysfs):
    kernel = SimpleNamespace(commits=[], freed=[], signals=[], state=RuntimeState(), now=100.0)
    commits = SimpleNamespace(
        pending=lambda: kernel.commits,
        is_alive=lambda commit: commit not in kernel.freed,
        forget=kernel.commits.remove,
    )
    # As on a kernel without BTF.
    memory = SimpleNamespace(offset={}.__getitem__, member=lambda _, n: {}[n], card=lambda _: None)

    def report(signal, findings):
        kernel.signals.append(signal)
        return SimpleNamespace(key=str(len(kernel.signals)))

    incidents = SimpleNamespace(report=report, conclude=lambda _, end: kernel.signals.append(end))
    monkeypatch.setattr(time, "monotonic_ns", lambda: int(kernel.now * SECOND))
    backends = SimpleNamespace(ebpf=SimpleNamespace(commits=commits, kernel=memory))
    kernel.start_watch = lambda: StallWatch(
        Watch(SimpleNamespace(state=kernel.state, backends=backends), incidents)
    )
    kernel.watch = kernel.start_watch()
    return kernel


def commit(kernel, seconds_ago, device=1):
    since = int((kernel.now - seconds_ago) * SECOND)
    kernel.commits.append(Commit(since, since, device, 2**30, "kwin", False))
    return kernel.commits[-1]


def check_after(kernel, seconds, overslept=0):
    kernel.now += seconds
    return kernel.watch.tick(overslept)


def test_the_watch_wakes_at_five_seconds_and_reports_once(kernel):
    commit(kernel, 1.5)

    assert check_after(kernel, 0) == 3.5
    assert kernel.signals == []
    assert check_after(kernel, 3.5) == math.inf
    check_after(kernel, 4)
    kernel.watch = kernel.start_watch()
    check_after(kernel, 4)
    check_after(kernel, 4)

    assert [(s.kind, s.process, s.pid) for s in kernel.signals] == [("display", "kwin", 2**30)]


def test_a_young_commit_is_looked_at_again_in_time_to_be_reported_at_five_seconds(kernel):
    commit(kernel, 0.5)

    assert check_after(kernel, 0) == 3.5
    assert check_after(kernel, 3.5) == 1
    check_after(kernel, 1)

    assert len(kernel.signals) == 1


def test_commits_behind_a_stuck_one_are_not_more_freezes_but_another_gpus_is(kernel):
    for seconds_ago, device in [(3, 1), (2, 1), (1, 2)]:
        commit(kernel, seconds_ago, device)

    for _ in range(3):
        check_after(kernel, 4)
    assert len(kernel.signals) == 2

    kernel.commits.clear()
    check_after(kernel, 4)
    assert [signal.weight for signal in kernel.signals[2:]] == [Weight.FOLLOW_UP] * 2


def test_a_commit_whose_end_was_missed_is_no_freeze(kernel):
    kernel.freed.append(commit(kernel, 1))

    check_after(kernel, 0)
    check_after(kernel, 4)

    assert (kernel.signals, kernel.commits) == ([], [])


def test_a_commit_that_spans_sleep_gets_a_moment_after_it(kernel):
    commit(kernel, 0)
    check_after(kernel, 0)

    assert check_after(kernel, 30, overslept=26) == 1
    kernel.commits.clear()
    check_after(kernel, 1)

    assert kernel.signals == []


def test_a_freeze_gets_its_outcome_from_the_next_daemon(kernel, tmp_path):
    kernel.state = RuntimeState.load(tmp_path)
    kernel.watch = kernel.start_watch()
    stuck = commit(kernel, 4)
    check_after(kernel, 0)
    check_after(kernel, 4)
    kernel.state.save()

    # New probes, which have not seen it begin.
    kernel.commits.clear()
    kernel.state = RuntimeState.load(tmp_path)
    kernel.watch = kernel.start_watch()
    check_after(kernel, 4)
    assert len(kernel.signals) == 1
    kernel.freed.append(stuck)
    check_after(kernel, 4)

    assert kernel.signals[1].outcome.state == "recovered"


@pytest.mark.parametrize("waiter", ["77", f"{2**30}/task/78"], ids=["worker", "committer"])
@pytest.mark.parametrize(("seconds", "is_freeze"), [(12, False), (32, True)])
def test_a_commit_that_waits_for_an_mst_hub_gets_longer(
    kernel, tmp_path, monkeypatch, waiter, seconds, is_freeze
):
    monkeypatch.setattr(processes, "PROC", tmp_path)
    (tmp_path / waiter).mkdir(parents=True)
    (tmp_path / waiter / "wchan").write_text("drm_dp_mst_wait_tx_reply.isra.0")
    commit(kernel, 0)

    async def watch():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(kernel.watch.run)
            check_after(kernel, 4)
            await eventually(lambda: kernel.watch._waits_for_mst)
            for _ in range(seconds // 4 - 1):
                check_after(kernel, 4)
            nursery.cancel_scope.cancel()

    trio.run(watch)

    assert bool(kernel.signals) == is_freeze
