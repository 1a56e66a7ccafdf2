"""Stack traces in saved logs, whose lines may be out of order."""

from textwrap import wrap

import pytest

from ...detect.test_traces import HUNG, OOPS, PANIC
from ...helpers.kernel_lines import AMD
from .reading import journal, summary

FOUND = [("amdgpu/hang/oops-dc_commit", "sway", 1)]


def found_in(log):
    return summary(log, "signature", "process", "count")


def test_it_begins_at_its_heading():
    assert summary(journal(["quiet", *OOPS]), "line") == [(2,)]


@pytest.mark.parametrize("apart", [0, 1])
def test_a_journal_in_reverse(apart):
    assert found_in("\n".join(reversed(journal(OOPS, apart=apart).splitlines()))) == FOUND


def test_wrapped_and_cut():
    lines = journal(HUNG).splitlines()

    for log in (
        [part for x in lines for part in wrap(x, 66)],
        [x[:72] + ">" * (len(x) > 72) for x in lines],
    ):
        assert found_in("\n".join(log)) == [("i915/hang/hung-task-intel_wait", "Xorg", 1)]


@pytest.mark.parametrize("cut", range(1, len(OOPS)))
def test_the_parts_of_pstore(cut):
    boot = ["<5>[    0.000000] Linux version 6.12", "<3>[    9.000000] usb 1-4: error -71"]
    lines = [f"<4>[  900.{n:06}] {line}" for n, line in enumerate([*OOPS, PANIC])]
    oops = ["Oops#1 Part1", *lines[cut:-1], "Oops#1 Part2", *boot, *lines[:cut]]
    panic = ["Panic#2 Part1", *lines[cut:], "Panic#2 Part2", *boot, *lines[:cut]]

    log = "\n".join(oops + panic)

    assert found_in(log) == FOUND
    assert summary(log, "outcome") == [("the kernel panicked",)]


def test_a_task_that_stays_hung_is_one_incident():
    log = "".join(journal(HUNG, start=123 * n) for n in range(5))

    assert summary(log, "count") == [(1,)]


@pytest.mark.parametrize(
    ("driver", "outcome", "incidents"),
    [("amdgpu", "failed", 1), ("amdgpu", "succeeded", 2), ("i915", "failed", 2)],
)
def test_a_hung_task_is_part_of_its_gpus_unrecovered_hang(driver, outcome, incidents):
    hang = journal([AMD + "GPU reset begin!", f"{AMD}GPU reset(1) {outcome}"])
    hung = journal([line.replace("i915", driver) for line in HUNG], start=200)

    assert len(found_in(hang + hung)) == incidents
