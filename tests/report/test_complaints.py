"""The errors that no rule knows, which a report's first screen shows."""

from flightrec.model import Entry
from flightrec.report import complaints

from ..helpers.kernel_lines import AMD, I915


def shown(*lines, moment=0):
    entries = (Entry(time, "kernel", text, None, level) for time, (level, text) in enumerate(lines))
    return [(found.line.text, found.count) for found in complaints.among(entries, moment)]


def test_only_errors_of_a_gpu_that_no_rule_knows_are_shown():
    unknown = [
        ("err", AMD + "a new block has given up"),
        ("warn", "NVRM: nvAssertFailedNoLog: Assertion failed: status == NV_OK"),
        ("warn", "WARNING: CPU: 2 PID: 9 at drivers/gpu/drm/drm_vblank.c:7 f+0x1/0x2 [drm]"),
    ]
    others = [
        ("err", AMD + "ring gfx timeout, signaled seq=1, emitted seq=2"),
        ("err", "nvme nvme0: a new block has given up"),
        ("warn", "NVRM: loading NVIDIA UNIX x86_64 Kernel Module"),
        ("warn", "WARNING: CPU: 2 PID: 9 at net/core/dev.c:7 f+0x1/0x2"),
    ]

    assert shown(*unknown, *others) == [(text, 1) for _, text in unknown]


def test_lines_that_differ_in_numbers_are_one_and_the_nearest_comes_first():
    lines = [I915 + f"*ERROR* unit {n} says 0x{n}f" for n in range(4)] + [I915 + "*ERROR* odd"]

    assert shown(*(("err", line) for line in lines), moment=2) == [(lines[2], 4), (lines[4], 1)]
