"""Every rule, one line at a time."""

import re

import pytest

from flightrec import drivers
from flightrec.detect import log_lines
from flightrec.detect.grouping import Group
from flightrec.drivers.common import drm
from flightrec.drivers.common.rule import KEYWORDS
from flightrec.model.signals import Weight

from ..helpers.kernel_lines import FOLLOWING, GLITCHES, HARMLESS, OPENING, XID

LINES = [row[0] for row in OPENING + GLITCHES + FOLLOWING]


def padded(rows):
    return [(*row, None, None)[:4] for row in rows]


@pytest.mark.parametrize(("line", "signature", "process", "pid"), padded(OPENING + GLITCHES))
def test_lines_that_open_an_incident(line, signature, process, pid):
    signal = log_lines.signal_in(line, 0)
    group = Group.of(signal)

    assert signal.weight != Weight.FOLLOW_UP
    assert (group.verdict.signature, signal.process, signal.pid) == (signature, process, pid)
    assert group.verdict.is_glitch == ((line, signature) in GLITCHES)


@pytest.mark.parametrize(("line", "outcome", "process", "pid"), padded(FOLLOWING))
def test_lines_that_only_add_to_one(line, outcome, process, pid):
    signal = log_lines.signal_in(line, 0)

    assert signal.weight == Weight.FOLLOW_UP
    assert (signal.outcome and signal.outcome.text, signal.process, signal.pid) == (
        outcome,
        process,
        pid,
    )


@pytest.mark.parametrize("line", HARMLESS)
def test_lines_that_are_no_signal(line):
    assert log_lines.signal_in(line, 0) is None


def test_every_rule_has_a_line_here(monkeypatch):
    used = set()
    monkeypatch.setattr(log_lines, "_signal", lambda rule, *_: used.add(rule.pattern))

    for line in LINES:
        log_lines.signal_in(line, 0)

    tables = [
        *(driver.rules for driver in drivers.known().values()),
        drm.DRM_RULES,
        drm.SLEEP_RULES,
    ]
    assert {rule.pattern for table in tables for rule in table} - used == set()


def test_every_line_has_a_keyword():
    words = [*KEYWORDS, *(word for driver in drivers.known().values() for word in driver.keywords)]

    assert [line for line in LINES if not re.search("|".join(words), line.lower())] == []


@pytest.mark.parametrize(
    "format_",
    [
        "{}[70]: segfault at 0 ip 0000000000401000 sp 00007ffc00000000 error 4",
        "{} invoked oom-killer: gfp_mask=0x140cca, order=0",
        # In a saved log, a newline in the name ends the line.
        "{:.14}",
        "nouveau 0000:04:00.0: {}[70]: validate: -22",
    ],
)
def test_no_process_name_poses_as_a_line(format_):
    names = {line[start : start + 15] for line in LINES for start in range(len(line))}

    assert [name for name in names if log_lines.signal_in(format_.format(name), 0)] == []


@pytest.mark.parametrize(
    ("line", "device"),
    [
        (XID + "31, Ch 00000008", "0000:c1:00.0"),
        ("NVRM: GPU at 0001:0a:00.0 has fallen off the bus.", "0001:0a:00.0"),
        ("[nvidia-drm] [GPU ID 0x00012b00] Flip event timeout on head 0", "0001:2b:00.0"),
        ("Fence expiration time out i915-0000:00:02.0:signaled:4!", "0000:00:02.0"),
        ("nouveau E[   PFIFO][0000:04:00.0] SCHED_ERROR 0a", "0000:04:00.0"),
        ("vc4-drm soc:gpu: [drm] *ERROR* flip_done timed out", "soc:gpu"),
        ("[drm] Resetting GPU.", None),
    ],
)
def test_devices_are_named_as_in_sysfs(line, device):
    assert log_lines.signal_in(line, 0).device == device
