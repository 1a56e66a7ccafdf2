"""`export --perfetto`, read back with Perfetto's own definitions."""

import io
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from datetime import datetime

import pytest

from flightrec import client
from flightrec.report.assemble import NOTICE
from flightrec.report.perfetto.conversion import write_trace
from flightrec.units import SECOND

from ..conftest import FLIGHTREC, SAMPLES
from ..helpers.reports import entries
from ..helpers.traces import Instant, Slice, Trace, protos
from ..helpers.vm.payload import PROJECT

GFX, CRTC = ("gpu0", "gfx"), "card0 CRTC 1"
WESTON = {"process": "weston", "pid": 7}


def traced(**boot):
    empty = {"timeline": [], "jobs": [], "frames": [], "recorded_until": None, "left_out": {}}
    report = {"notice": NOTICE, "notes": [], "incident": None, "boots": [empty | boot]}
    out = io.BytesIO()
    write_trace(json.loads(json.dumps(report)), out)
    return Trace(out.getvalue())


def job(queued, started=None, completed=None, retired=None, **fields):
    times = {"queued": queued, "started": started, "completed": completed, "retired": retired}
    plain = {"device": "gpu0", "ring": "gfx", "context": 5, "seqno": 1, "error": 0}
    return plain | WESTON | times | fields


def frame(committed, flipped, **fields):
    plain = {"card": "card0", "crtc": 1, "sequence": None, "interval": None, "missed_vblanks": 0}
    return plain | WESTON | {"committed": committed, "flipped": flipped} | fields


def seconds(spans):
    return [(span.name, span.start / SECOND, span.end / SECOND) for span in spans]


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    (path := tmp_path / "out/trace").write_text("earlier")
    return path


def assert_refused(result, output, *phrases):
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 2)
    assert all(phrase in result.stderr for phrase in phrases), result.stderr
    assert [path.read_text() for path in output.parent.iterdir()] == ["earlier"]


def test_a_job_waits_and_then_runs_on_its_ring_and_under_its_client():
    trace = traced(jobs=[job(1, 2, 4, 5, context=2**64 - 1, seqno=9, error=62)])

    (span,) = trace.slices[GFX]
    assert seconds([span, *span.parts]) == [
        ("weston, pid 7", 1, 4),
        ("waiting", 1, 2),
        ("running", 2, 4),
    ]
    facts = {"seqno": 9, "context": 2**64 - 1, "error": "ETIME", "retired_ns": 5 * SECOND}
    assert span.annotations == WESTON | facts
    assert trace.slices == {GFX: [span], ("weston 7", "gpu0 gfx"): [span]}


def test_unfinished_jobs_last_until_the_recording_ends_and_a_dropped_one_does_not():
    trace = traced(jobs=[job(1, 2), job(3), job(4, retired=5)], recorded_until=9)

    stuck, behind, dropped = trace.slices[GFX]
    assert seconds([stuck]) == [("weston, pid 7 (unfinished)", 1, 9)]
    assert seconds(stuck.parts) == [("waiting", 1, 2), ("running", 2, 9)]
    assert seconds(behind.parts + dropped.parts) == [("waiting", 3, 9), ("waiting", 4, 5)]
    assert [s.annotations.get("unfinished") for s in trace.slices[GFX]] == [True, True, None]


def test_a_ring_that_shows_no_starts_is_not_said_to_wait_or_run():
    jobs = [job(1, completed=2), job(3), job(1, 2, 3, device="gpu1")]

    spans = traced(jobs=jobs, recorded_until=9).slices[GFX]

    assert [(span.end / SECOND, span.parts) for span in spans] == [(2, []), (9, [])]


def test_stages_out_of_order_still_nest():
    jobs = [job(2, 1, 3), job(4, 6, 5), job(8, 8, 7), job(10, 11)]

    spans = traced(jobs=jobs, recorded_until=9).slices[GFX]

    assert [times for _, *times in seconds(spans)] == [[2, 3], [4, 5], [8, 8], [10, 11]]
    assert [span.parts[1].start / SECOND for span in spans] == [2, 5, 8, 11]


def test_a_reused_pid_is_another_client_and_the_driver_is_none():
    jobs = [job(1, 1, 2), job(3, 3, 4, process="vkcube"), job(5, 5, 6, process="", pid=0)]

    trace = traced(jobs=jobs)

    assert {track: [span.name for span in spans] for track, spans in trace.slices.items()} == {
        GFX: ["weston, pid 7", "vkcube, pid 7", "the driver"],
        ("weston 7", "gpu0 gfx"): ["weston, pid 7"],
        ("vkcube 7", "gpu0 gfx"): ["vkcube, pid 7"],
    }


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_jobs_keep_their_own_times_on_few_lanes(seed):
    chance = random.Random(seed)
    # Few distinct times, so that jobs touch, coincide and have no length.
    stages = sorted(sorted(chance.choices(range(1, 40), k=3)) for _ in range(200))
    jobs = [job(*times, seqno=n, pid=chance.choice((7, 8))) for n, times in enumerate(stages)]

    trace = traced(jobs=jobs)

    of_clients = [s for pid in (7, 8) for s in trace.slices[f"weston {pid}", "gpu0 gfx"]]
    for spans in (trace.slices[GFX], of_clients):
        in_order = sorted(spans, key=lambda span: span.annotations["seqno"])
        assert [seconds([span, *span.parts]) for span in in_order] == [
            [(f"weston, pid {j['pid']}", a, c), ("waiting", a, b), ("running", b, c)]
            for j, (a, b, c) in zip(jobs, stages, strict=True)
        ]
    most_at_once = max(sum(a <= now <= c for a, _, c in stages) for now in range(40))
    assert len(trace.descriptors[GFX]) <= most_at_once


def test_a_crtc_has_commits_intervals_and_missed_vblanks():
    late = frame(1.25, 2, sequence=12, interval=0.5, missed_vblanks=2)
    legacy = frame(None, 3, process=None, pid=None, interval=1.0)

    trace = traced(frames=[frame(1, 1.5), late, legacy])

    commits = trace.slices[CRTC, "commit to flip"]
    facts = WESTON | {"sequence": 12, "missed_vblanks": 2}
    assert seconds(commits[:1]) == [("weston, pid 7", 1, 1.5)]
    assert commits[1:] == [Slice("weston, pid 7", 1_250_000_000, 2 * SECOND, facts)]
    assert trace.slices["weston 7", CRTC] == commits
    assert trace.instants[CRTC, "flips"] == [Instant("flip", 3 * SECOND, {"missed_vblanks": 0})]
    assert trace.counters[CRTC, "frame interval"] == [(2 * SECOND, 500), (3 * SECOND, 1000)]
    assert trace.descriptors[CRTC, "frame interval"][0].counter.unit_name == "ms"
    assert [value for _, value in trace.counters[CRTC, "missed vblanks"]] == [0, 2, 0]


def test_times_are_monotonic_nanoseconds_and_need_no_conversion():
    after_ten_days = 864_000_123_456_789
    timeline = [
        {"time": -0.001, "source": "kernel", "text": "first", "level": "info"},
        {"time": after_ten_days / SECOND, "source": "mark", "text": "here"} | WESTON,
    ]

    trace = traced(timeline=timeline)

    (snapshot,) = (p.clock_snapshot for p in trace.packets if p.HasField("clock_snapshot"))
    assert [clock.clock_id for clock in snapshot.clocks] == [protos.BUILTIN_CLOCK_MONOTONIC]
    assert trace.instants["timeline", "kernel"] == [Instant("first", 0, {"level": "info"})]
    assert trace.instants["timeline", "mark"] == [Instant("here", after_ten_days, WESTON)]


def test_any_text_is_carried_whole():
    odd, escaped = "a\0b\udcff é\nc=1", "a\\x00b\\udcff é\nc=1"

    trace = traced(
        timeline=[{"time": 1, "source": "ring", "text": odd, "pid": 3, "process": odd}],
        jobs=[job(1, 2, 3, device=odd, process=odd)],
    )

    annotations = {"pid": 3, "process": escaped}
    assert trace.instants["timeline", "ring"] == [Instant(escaped, SECOND, annotations)]
    assert set(trace.slices) == {(escaped, "gfx"), (f"{escaped} 7", f"{escaped} gfx")}


@pytest.mark.parametrize("incident", sorted(SAMPLES.glob("*/incidents/*")), ids=lambda p: p.name)
def test_a_stored_sample_has_its_whole_timeline(flightrec, output, incident):
    which = (incident.name, "--state-dir", incident.parents[1])

    result = flightrec("export", "--perfetto", *which, "-o", output)

    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    trace, timeline = Trace(output.read_bytes()), list(entries(flightrec.json("show", *which)))
    for source in {"kernel", "incident", *(entry["source"] for entry in timeline)}:
        found = [(i.time / SECOND, i.name) for i in trace.instants["timeline", source]]
        assert sorted(found) == sorted(
            (e["time"], e["text"]) for e in timeline if e["source"] == source
        )
    assert trace.texts("notes")[0] == NOTICE
    if trace.texts("ring"):
        assert trace.descriptors["timeline", "ring"][0].description == NOTICE


def test_it_is_of_the_present_until_there_is_an_incident(daemon, flightrec, output):
    def export(*flags):
        result = flightrec("export", "--perfetto", *flags, "-o", output)
        assert result.returncode == 0, result.stderr
        return Trace(output.read_bytes()), result.stderr

    assert_refused(flightrec("export", "--perfetto", "nonsense", "-o", output), output, "nonsense")
    before = time.monotonic_ns()
    client.mark("opened the menu")
    after = time.monotonic_ns()

    trace, said = export()
    (mark,) = trace.instants["timeline", "mark"]
    assert before <= mark.time <= after
    assert "of the present" in said

    incident_id = client.trigger("it froze")
    trace, said = export()
    assert (trace.texts("incident"), said) == ([f">>> {incident_id} begins <<<"], "")


def test_now_leaves_out_the_incident(daemon, flightrec, output):
    client.trigger("it froze")

    result = flightrec("export", "--perfetto", "--now", "-o", output)

    assert (result.returncode, result.stderr) == (0, "")
    trace = Trace(output.read_bytes())
    assert (trace.texts("trigger"), trace.texts("incident")) == (["it froze"], [])


def test_a_trace_is_redacted_unless_asked_and_can_go_to_standard_output(daemon):
    client.mark("opened /home/margaret/notes")
    command = [*FLIGHTREC, "export", "--perfetto", "-o", "-"]

    redacted, whole = (
        Trace(subprocess.run(command + flags, capture_output=True, check=True).stdout)
        for flags in ([], ["--no-redact"])
    )

    assert ["margaret" in trace.texts("mark")[0] for trace in (redacted, whole)] == [False, True]


def test_with_the_daemon_down_a_stored_incident_never_passes_for_now(socket_path, tmp_path, output):
    state = shutil.copytree(SAMPLES / "format-1", tmp_path / "state")
    (path,) = state.glob("incidents/*/manifest.json")
    recent = {"time": datetime.now().astimezone().isoformat()}
    path.write_text(json.dumps(json.loads(path.read_text()) | recent))
    setup = (
        "import pathlib; from flightrec import config\n"
        f"config.load = lambda: config.Config(state_dir=pathlib.Path({str(state)!r}))"
    )

    assert_refused(export_after(setup, "--now", "-o", output), output, "daemon is not running")
    assert export_after(setup, "-o", output).returncode == 0
    assert Trace(output.read_bytes()).texts("incident")


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--now"], "Add --perfetto"),
        (["--now", "--perfetto", "20261225-131640"], "Give only one"),
        (["--now", "--perfetto", "--state-dir", SAMPLES / "format-1"], "Leave out --now or"),
    ],
)
def test_flags_that_do_not_go_together(flightrec, output, flags, remedy):
    assert_refused(flightrec("export", *flags, "-o", output), output, remedy)


@pytest.mark.parametrize("absent", ["perfetto", "google.protobuf"])
def test_without_the_extra_it_says_how_to_install_it_before_asking(socket_path, output, absent):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    requirements = project["optional-dependencies"]["perfetto"]

    result = export_after(f"sys.modules[{absent!r}] = None", "-o", output)

    command = shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    assert_refused(result, output, "`perfetto` extra", f" {command}\n")


def export_after(setup, *flags):
    """The real command, in a Python that first runs `setup`."""
    program = f"import sys\n{setup}\nfrom flightrec.cli import main\nsys.exit(main())"
    command = [sys.executable, "-c", program, "export", "--perfetto", *map(os.fspath, flags)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_the_trace_opens_on_the_seconds_around_the_incident(flightrec, tmp_path):
    state, path = SAMPLES / "format-1-freeze", tmp_path / "trace"

    flightrec("export", "--perfetto", "20261225-171411", "--state-dir", state, "-o", path)

    trace = Trace(path.read_bytes())
    start, end = (packet for packet in trace.packets if packet.HasField("service_event"))
    (incident,) = trace.instants["timeline", "incident"]
    assert (start.service_event.tracing_started, end.service_event.tracing_disabled) == (True, True)
    assert [round((it.timestamp - incident.time) / SECOND) for it in (start, end)] == [-12, 3]
