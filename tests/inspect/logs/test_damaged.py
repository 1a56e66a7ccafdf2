"""Lines that were cut, wrapped or trimmed on their way to a bug report."""

from textwrap import wrap

import pytest

from flightrec.detect.log_lines import signal_in
from flightrec.inspect.logs import damaged
from flightrec.model.signals import Certainty

from ...helpers.kernel_lines import AMD, FOLLOWING, GLITCHES, HARMLESS, I915, OPENING, XID
from .reading import journal, summary

LINES = [row[0] for row in OPENING + GLITCHES + FOLLOWING]
TIMEOUT = AMD + "ring gfx_0.0.0 timeout, signaled seq=7, emitted seq=9"
PROCESS = AMD + "Process information: process Web Content pid 70 thread a:cs0 pid 71"


def lenient(line):
    return damaged.signal_in(line, 0, None, is_at_edge=False)


def test_whole_lines_say_what_they_say_to_the_daemon():
    assert [line for line in LINES + HARMLESS if lenient(line) != signal_in(line, 0)] == []


@pytest.mark.parametrize("marker", [">", "$", "…", " ..."])
def test_a_cut_line_gives_no_outcome_and_no_part_of_a_name(marker):
    for line in LINES:
        whole = signal_in(line, 0)
        for end in range(len(line)):
            if "<" not in line[:end] and (cut := lenient(line[:end] + marker)):
                assert cut.outcome is None, line[:end]
                # msm names the thread first, and then its command.
                is_thread = f"task: {cut.process} (" in line
                assert cut.process in (None, whole.process) or is_thread, line[:end]
                assert cut.pid in (None, whole.pid), line[:end]


@pytest.mark.parametrize(
    "line", ["Engine reset: engine_class=rcs, logical_m>", "Timedout job: seqno=812, lrc_se>"]
)
def test_a_cut_line_of_xes_still_needs_proof(line):
    assert lenient(f"xe 0000:00:02.0: [drm] GT0: {line}").certainty == Certainty.HINT


def test_harmless_lines_stay_so_wherever_they_are_cut():
    cuts = (line[:end] + ">" for line in HARMLESS for end in range(len(line)))

    assert [cut for cut in cuts if (signal := lenient(cut)) and signal.weight] == []


@pytest.mark.parametrize("marker", ["", ">", "…"])
def test_a_line_counts_once_it_has_told_what_failed(marker):
    told = TIMEOUT.index(",")
    for end in range(len(AMD), len(TIMEOUT)):
        found = summary(journal([TIMEOUT[:end] + marker]), "signature")
        assert found == [("amdgpu/hang/gfx-ring-timeout",)] * (end >= told)


def test_a_name_at_the_terminals_edge_may_be_cut():
    lines = [XID + "109, pid=70, name=a-long-name, Ch 00000012", "usb 1-4: " + "quiet " * 20]
    width = lines[0].index("-name")

    assert summary(journal([line[:width] for line in lines]), "process", "pid") == [(None, 70)]


@pytest.mark.parametrize("width", range(57, 80, 2))
def test_wrapped_lines_with_no_stamps(width):
    lines = [TIMEOUT, PROCESS, I915 + "GPU HANG: ecode 9:1:85dffffb, in mpv [80]"]

    log = "\n".join(part for line in lines for part in wrap(line, width))

    assert summary(log, "process", "count") == [("Web Content", 1), ("mpv", 1)]


@pytest.mark.parametrize("width", range(60, 100, 3))
def test_a_wrapped_name_is_taken_whole(width):
    line = journal([XID + "109, pid=70, name=ffmpeg, Ch 00000012, errorString CTX SWITCH TIMEOUT"])

    assert summary("\n".join(wrap(line, width)), "process", "pid") == [("ffmpeg", 70)]


def test_a_line_with_no_stamp_does_not_swallow_the_next():
    log = f"{AMD}ring gfx_0.0.0 uses VM inv eng 0 on hub 0\nsway[9]: segfault at 0 ip 1\n"

    assert summary(log, "kind", "line") == [("crash", 2)]


@pytest.mark.parametrize(
    ("line", "signature"),
    [
        ("[drm] GT0: Engine reset: engine_class=rcs, guc_id=2", "xe/hang/rcs-engine-reset"),
        ("GT0: Engine reset: engine_class=rcs, guc_id=2", "xe/hang/rcs-engine-reset"),
        ("0000:03:00.0: [drm] GT0: reset started", "xe/hang/gt-reset"),
        ("xe: [drm] GT0: reset started", "xe/hang/gt-reset"),
        ("xe [drm] GT0: reset started", "xe/hang/gt-reset"),
        ("xe ...: [drm] GT0: reset started", "xe/hang/gt-reset"),
        ("[drm] Resetting rcs0 for preemption time out", "i915/hang/rcs-reset"),
        ("gpu sched timeout, js=0, config=0x3300", "panfrost/hang/job-timeout"),
        ("Unhandled Page fault in AS0 at VA 0x1000", "fault/page-fault"),
    ],
)
def test_a_line_without_its_device_or_driver(line, signature):
    assert summary(f"[    5.000000] {line}", "signature") == [(signature,)]


def test_a_trimmed_line_is_the_drivers_that_has_just_failed():
    log = journal([TIMEOUT, "GPU reset succeeded, trying to resume", "GPU reset(2) succeeded!"])

    assert summary(log, "driver", "outcome") == [("amdgpu", "recovered by GPU reset")]
