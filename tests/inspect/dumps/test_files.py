"""Dumps as people save, paste, pack and export them, and in an incident's report."""

import bz2
import gzip
import io
import json
import lzma
import re
import resource
import subprocess
import sys
import tarfile
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightrec.errors import FlightrecError
from flightrec.inspect.dumps import files, inspection, recognition
from flightrec.inspect.logs import incidents
from flightrec.inspect.logs.reader import LogReader
from flightrec.inspect.unpacking import unpacked
from flightrec.report import dump_summaries
from flightrec.store.incidents import Store
from flightrec.units import MIB

from ...daemon.capture.test_steps import gpu, hang  # noqa: F401
from ...helpers.bare_daemon import run_daemon
from ...helpers.devcoredumps import amdgpu_dump, msm_dump, xe_dump
from ...helpers.intel import synthetic

DRAW_AND_END = bytes.fromhex("0500007b 04000000 21000000" + "00000000" * 4 + "00000005")
BATCH = synthetic.Submission(0x1912, "render", 0x10000, {0x10000: DRAW_AND_END.ljust(4096, b"\0")})
DUMPS = {
    "i915": synthetic.error_state(BATCH, "6.12-zlib", process="game"),
    "i915 in hex": synthetic.error_state(BATCH, "4.4-hex", process="game"),
    "xe": xe_dump("7.3", 0x9A49, {0x10000: DRAW_AND_END}, 0x10000, acthd=0x10000),
    "amdgpu": amdgpu_dump("7.3"),
    "msm": msm_dump("6.12", {0x10000: b"data"}),
}
LOG_LINE = b"[  12.345678] amdgpu 0000:2d:00.0: ring sdma0 timeout, signaled seq=1, emitted seq=2\n"


def incidents_in(data):
    with unpacked(io.BufferedReader(io.BytesIO(data)), "it") as (content, damage):
        file = files.DumpFile(content, "it", damage)
        logged = list(incidents.incidents_in(LogReader(file.log(), "it").sightings()))
        found = inspection.Inspection(file, logged, inspection.Options())
    "".join(found.as_text()).encode()
    return json.loads("".join(found.as_json()))["incidents"]


def with_margin(margin):
    return lambda dump: textwrap.indent(dump.decode(), margin, lambda _: True).encode()


def within(before, after):
    return lambda dump: before + dump.rstrip(b"\n\0") + after


FORMS = {
    "CRLF and a BOM": lambda dump: b"\xef\xbb\xbf" + dump.replace(b"\n", b"\r\n"),
    "no last newline": bytes.rstrip,
    "spaces at the ends": lambda dump: dump.replace(b"\n", b"  \n"),
    "no-break spaces": lambda dump: dump.replace(b" ", "\xa0".encode()),
    "quoted": with_margin("> "),
    "indented": with_margin("    "),
    "fenced among prose": lambda dump: b"It hung:\n\n```\n" + dump + b"```\nThanks.\n",
    "fenced on its first and last lines": within(b"It hung: ```", b"```\nThanks.\n"),
    "fenced on its last line": within(b"```text\n", b"```\n"),
    "in backticks": within(b"`", b"`"),
    "in a forum's tags": within(b"[CODE]", b"[/CODE]\n"),
    "in HTML": within(b"<pre><code>", b"</code></pre>\n"),
    "quoted and fenced": lambda dump: with_margin("> ")(within(b"```", b"```")(dump)),
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_says_the_same_however_it_was_saved(name, form):
    (clean,), (saved,) = incidents_in(DUMPS[name]), incidents_in(FORMS[form](DUMPS[name]))

    assert (clean["driver"], clean["process"]) == (name.split()[0], "game")
    assert not clean["dump"]["partial"]
    assert saved | {"line": 1} == clean


def test_prose_that_quotes_a_first_line_is_no_dump():
    prose = b"It begins with `**** Xe Device Coredump ****`, as below.\n"

    assert [incident["line"] for incident in incidents_in(prose + DUMPS["xe"])] == [2]


def test_a_dump_is_found_where_two_strides_of_the_search_meet():
    for before in range(recognition._STRIDE - 40, recognition._STRIDE + 2):
        _, found = recognition.parts_of(b"z" * before + b"\n" + DUMPS["amdgpu"], "it")
        assert found == ("amdgpu", 2, DUMPS["amdgpu"])


def test_each_dump_and_the_log_beside_them_is_an_incident(flightrec):
    text = LOG_LINE + b"".join(DUMPS.values())

    result = flightrec("inspect", "-", "--json", input=text.decode())

    logged, *dumped = json.loads(result.stdout)["incidents"]
    assert logged["signature"] == "amdgpu/hang/sdma-ring-timeout"
    assert [incident["driver"] for incident in dumped] == ["i915", "i915", "xe", "amdgpu", "msm"]
    assert all(incident.keys() == logged.keys() | {"dump"} for incident in dumped)
    assert not any(incident["dump"]["partial"] for incident in dumped)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0), (30_000, 0), (9, 30_000)])
@pytest.mark.parametrize("name", DUMPS)
def test_a_log_before_or_after_a_dump_changes_neither(name, before, after, pack):
    quiet = b"[  11.000000] usb 1-4: new high-speed USB device\n"
    head, tail = quiet * before + LOG_LINE * (not after), (quiet * after + LOG_LINE) * bool(after)
    text = head + DUMPS[name] + tail

    logged, dumped = incidents_in(pack(text))

    assert dumped == incidents_in(DUMPS[name])[0] | {"line": head.count(b"\n") + 1}
    assert (logged["count"], logged["line"]) == (1, text.partition(LOG_LINE)[0].count(b"\n") + 1)


def test_a_log_between_a_dump_and_much_other_text_is_read():
    logged, _ = incidents_in(DUMPS["xe"] + LOG_LINE + b"what some other tool printed\n" * 9000)

    assert logged["signature"] == "amdgpu/hang/sdma-ring-timeout"


@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_is_found_where_two_blocks_meet(name):
    for before in range(files.BLOCK_BYTES - 200, files.BLOCK_BYTES + 2, 10):
        (found,) = incidents_in(b"z" * before + b"\n" + DUMPS[name])
        assert (found["line"], found["dump"]["partial"]) == (2, False)


@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_that_is_cut_says_so(flightrec, tmp_path, name):
    (tmp_path / "dump").write_bytes(DUMPS[name][:512])
    packed = gzip.compress(DUMPS[name])

    assert "\nPartial " in flightrec("inspect", tmp_path / "dump").stdout
    (incident,) = incidents_in(packed[:-12])
    assert "the packed file is damaged" in str(incident["dump"]["gaps"])


def archive_of(**members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


@pytest.mark.parametrize(
    ("make", "flags", "complaint"),
    [
        (lambda: b"No error state collected\n", [], "had collected no error state"),
        (lambda: DUMPS["amdgpu"] * 65, [], "more than 64 dumps"),
        (
            lambda: gzip.compress(DUMPS["xe"]) + gzip.compress(bytes(16 * MIB)) * 100,
            [],
            "limit of 256 MiB",
        ),
        (lambda: archive_of(notes=b"text"), [], "no GPU crash dump and no flightrec report"),
        (lambda: archive_of(dump=DUMPS["i915 in hex"])[:-99], [], "archive .* is damaged"),
        (lambda: LOG_LINE, ["--extract", "out"], "is no crash dump"),
        (lambda: DUMPS["xe"], ["--extract", "dump"], "cannot write dump"),
    ],
)
def test_refusals_under_a_memory_cap(flightrec, tmp_path, make, flags, complaint):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (600 * MIB, 600 * MIB))

    (tmp_path / "dump").write_bytes(make())

    result = flightrec("inspect", "dump", *flags, cwd=tmp_path, preexec_fn=cap)

    assert (result.returncode, result.stdout) == (1, "")
    cause, _remedy = result.stderr.splitlines()
    assert re.search(complaint, cause)


@pytest.mark.parametrize(("claimed", "written"), [(4096, 4096), (10**12, 4), (10**19 - 1, 4)])
def test_extraction_does_not_trust_a_huge_size(flightrec, tmp_path, claimed, written):
    (tmp_path / "dump").write_bytes(DUMPS["msm"].replace(b"size: 4\n", b"size: %d\n" % claimed))

    result = flightrec("inspect", "dump", "--extract", "out", cwd=tmp_path)

    assert result.returncode == 0, result.stderr
    (file,) = tmp_path.glob("out/*-user-*")
    assert file.stat().st_size == written


@settings(max_examples=150)
@given(st.sampled_from(sorted(DUMPS)), st.data())
def test_a_damaged_dump_gives_an_incident_or_a_refusal(name, data):
    lines = DUMPS[name].split(b"\n")
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(6, min(len(lines), 150) - 1))
        cut = data.draw(st.integers(0, len(lines[at])))
        lines[at] = lines[at][:cut] + data.draw(st.binary(max_size=4) | st.just(b"f" * 16))

    try:
        assert incidents_in(b"\n".join(lines))[0]["driver"] == name.split()[0]
    except FlightrecError as error:
        assert "limit" in error.cause  # noqa: PT017


@pytest.fixture
def stored(tmp_path, sysfs, gpu):  # noqa: F811
    """Lets the daemon capture a hang with that dump, and gives the flags that name its store."""

    def capture(dump):
        sysfs.devcoredump("devcd1", gpu).write_bytes(dump)
        run_daemon(Store(tmp_path / "state"), hang)
        return "--state-dir", tmp_path / "state"

    return capture


def test_a_report_has_the_summary_and_its_export_can_be_inspected(flightrec, stored, tmp_path):
    store = stored(DUMPS["i915"])

    text, report = flightrec("show", *store).stdout, flightrec.json("show", *store)
    flightrec("export", *store, "-o", tmp_path / "bug.tar.gz")

    first_screen = text.partition("== System")[0]
    assert "names game, pid 4242" in first_screen
    assert "rcs0 (render) hung in its batch, at 3DPRIMITIVE (0x10000)" in first_screen
    assert "|         Vertex Count Per Instance: 33\n" in text.partition("== Summary of")[2]
    (dump,) = report["incident"]["crash_dumps"]
    (alone,) = incidents_in(DUMPS["i915"])
    assert dump["summary"]["dump"]["hangs"] == alone["dump"]["hangs"]
    (exported,) = flightrec.json("inspect", tmp_path / "bug.tar.gz")["incidents"]
    assert (exported["device"], exported["dump"]["member"]) == ("gpu0", "devcoredump-0")
    assert exported["dump"]["hangs"] == alone["dump"]["hangs"]
    assert "dump" not in str(json.loads(flightrec("inspect", "-", "--json", input=text).stdout))


def test_an_export_without_a_dump_that_is_known_gives_its_incident(flightrec, stored, tmp_path):
    flightrec("export", *stored(b"of some other driver"), "-o", tmp_path / "bug.tar.gz")

    (incident,) = flightrec.json("inspect", tmp_path / "bug.tar.gz")["incidents"]

    assert (incident["signature"], incident["device"]) == ("i915/hang/x", "gpu0")


def test_a_dump_that_is_refused_costs_only_its_summary(flightrec, stored):
    text = flightrec("show", *stored(DUMPS["amdgpu"] * 65)).stdout

    assert "a summary of devcoredump-0: it has more than 64 dumps" in text
    assert text.endswith("== End of report ==\n")


def test_a_reader_that_takes_too_long_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(dump_summaries, "SECONDS", 0)
    (tmp_path / "dump").write_bytes(DUMPS["i915"])

    assert dump_summaries.summary_of(tmp_path / "dump").failure == "no answer within 0 s"


def test_the_readers_children_have_no_capabilities():
    script = (
        "import os; from flightrec.linux.syscalls import drop_capabilities; drop_capabilities()\n"
        "os.execlp('cat', 'cat', '/proc/self/status')"
    )

    status = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert "CapPrm:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
