"""Logs and reports in JSON, however they are laid out."""

import json
import subprocess
import tracemalloc

import pytest

from flightrec.inspect.logs import records
from flightrec.report import structured

from .reading import read, summary
from .test_programs import COMMITS
from .test_reader import ENTRIES, HANG, PROCESS, TIMEOUT

LAYOUTS = {
    "compact": lambda value: json.dumps(value, separators=(",", ":")),
    "sorted": lambda value: json.dumps(value, indent=2, sort_keys=True),
    "json-pretty": lambda value: json.dumps(value, indent="\t", separators=(",", " : ")),
    "json-seq": lambda value: f"\x1e{json.dumps(value)}",
    "json-sse": lambda value: f"data: {json.dumps(value)}\n",
    "quoted": lambda value: "> " + json.dumps(value, indent=1).replace("\n", "\n> "),
    "fenced": lambda value: f"Look:\n```\n{json.dumps(value)}\n```",
}


def entry(message, second=0, **fields):
    time = str((1767225585 + second) * 10**6)
    usual = {"_TRANSPORT": "kernel", "PRIORITY": "3", "_BOOT_ID": "a", "__REALTIME_TIMESTAMP": time}
    return {"MESSAGE": message, **usual, **fields}


@pytest.mark.parametrize("flags", [[], ["-x"]])
def test_what_dmesg_prints(tmp_path, flags):
    (tmp_path / "log").write_text(f"<3>[5.000000] {TIMEOUT}\n<7>[6.000000] {HANG}\n")

    log = subprocess.check_output(["dmesg", "-J", "-F", tmp_path / "log", *flags])

    assert summary(log, "driver", "stamp") == [("amdgpu", "5.000000")]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_journal(layout):
    entries = [
        entry(TIMEOUT, _CMDLINE='"}{\\' * 2000),
        entry([*PROCESS.encode(), 255]),
        entry(None),
        entry(HANG, PRIORITY="7"),
        entry(HANG, _TRANSPORT="stdout"),
        entry(HANG, SYSLOG_FACILITY="1"),
        entry(TIMEOUT, 1, _BOOT_ID="b"),
        *(entry(COMMITS[1], 90 + n, _TRANSPORT="journal", _BOOT_ID="b") for n in range(5)),
    ]

    log = "\n".join(map(layout, entries))

    assert summary(log, "kind", "pid") == [("hang", 70), ("hang", None), ("display", None)]
    assert read(log, 4000) == read(log)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_only_the_kernel_lines_of_a_report_count(layout):
    # jq prints a whole number without its point.
    timeline = [structured._entry(entry) | {"time": 6} for entry in ENTRIES]
    boot = {"current": False, "sections": [{"text": f"\n[ 7.000000] {HANG}"}], "timeline": timeline}
    report = {"notice": "", "incident": {"signal": HANG}, "boots": [boot, boot]}

    assert summary(layout(report), "process", "stamp") == [("game", "6.000000")] * 2
    assert read(layout(report | {"boots": []})) == []


def test_records_and_plain_lines_keep_their_numbers_past_a_cut_record():
    whole = json.dumps(entry(TIMEOUT))

    found = summary(f"{whole[:40]}\n{whole}\n[ 5.000000] {HANG}", "driver", "line")

    assert sorted(found) == [("amdgpu", 2), ("i915", 3)]


@pytest.mark.parametrize(
    "filler",
    [json.dumps(entry("quiet", _CMDLINE="x" * 900)), "endless " * 9 + '\\"'],
    ids=["records", "string"],
)
def test_memory_does_not_grow_with_a_line(filler, monkeypatch):
    monkeypatch.setattr(records, "LONGEST_RECORD", 100_000)
    middle = filler * (12_000_000 // len(filler))
    first = middle if filler[0] == "{" else f'{{"MESSAGE": "{middle}"}}'
    log = (first + json.dumps(entry(TIMEOUT))).encode()

    tracemalloc.start()
    try:
        found = read(log)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert len(found) == 1
    assert peak < len(log) / 2
