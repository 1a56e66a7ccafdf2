"""Children are real processes here, and none outlives its deadline."""

from pathlib import Path

import pytest

from flightrec import children

from .conftest import until


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_both_outputs_are_read_whole_though_each_overflows_its_pipe():
    script = "head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero"

    child = children.run(["sh", "-c", script], 120)

    assert (child.status, len(child.stdout), len(child.stderr)) == (0, 200_000, 300_000)
    assert child.failure is None


@pytest.mark.parametrize(
    ("command", "failure"),
    [
        (["head", "/no/such/file"], "No such file or directory"),
        (["sh", "-c", "exit 7"], "it ended with status 7"),
        (["sh", "-c", "exec >&- 2>&-; sleep 0.2; exit 7"], "it ended with status 7"),
    ],
)
def test_a_failure_has_its_reason(command, failure):
    assert children.run(command, 120, env={"PATH": "/usr/bin:/bin"}).failure == failure


def test_the_deadline_ends_a_child():
    child = children.run(["sleep", "600"], 0.05)

    assert child.status is None
    assert until(lambda: has_ended(child.pid))


def test_a_process_group_is_ended_whole():
    with children.Child(["sh", "-c", "sleep 600 & echo $!; wait"], process_group=0) as child:
        while not child.stdout:
            children.wait([child], 1)

    assert until(lambda: has_ended(int(child.text)))
