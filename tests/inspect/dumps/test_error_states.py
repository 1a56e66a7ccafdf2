"""The parser of i915 error states, on synthetic dumps around real batches."""

import base64
import functools
import random
import re
import struct
import subprocess
import sys
import zlib
from array import array

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightrec.detect.log_lines import signal_in
from flightrec.errors import FlightrecError
from flightrec.inspect.dumps import i915
from flightrec.inspect.dumps.contents import Contents
from flightrec.inspect.dumps.i915_buffers import read_data
from flightrec.inspect.dumps.model import EngineRequest

from ...helpers.intel import logged, synthetic
from ...helpers.intel.synthetic import CONTAINERS, PAGE, ascii85, encode, error_state

each_container = pytest.mark.parametrize("container", CONTAINERS)
NOISE = random.Random(0).randbytes(25 * PAGE)
SMALL = synthetic.Submission(
    0x1912,
    "render",
    0x1_0000_1000,
    {0x1_0000_1000: NOISE[:PAGE], 0x8000: b"user".ljust(PAGE, b"\0")},
)


def parse(text):
    return i915.parse(text.encode() if isinstance(text, str) else text, Contents())


def whole(buffer):
    return buffer.data.ljust(buffer.size, b"\0")


@functools.cache
def small(container):
    return error_state(SMALL, container)


@pytest.fixture(scope="module")
def submission(rig, tmp_path_factory):
    log = logged.log(rig, 90, tmp_path_factory.mktemp("log") / "log", rig.program("draws"))
    return synthetic.submissions(log.path)[-1]


def printed_by_intel_error_decode(path):
    """For each buffer's name and address, its words by their offsets."""
    output = subprocess.check_output(["intel_error_decode", path], text=True, errors="replace")
    _, *parts = re.split(r"(?m)^([\w ]+) \(.*\) at (0x\w{8}_\w{8}).*\n", output)
    buffers = {}
    for name, written, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        address, words = int(written, 16), {}
        for at, word in re.findall(r"(?m)^0x(\w{8}): .{4} 0x(\w{8}):", body):
            words[(int(at, 16) - address) % (1 << 32)] = int(word, 16)
        for at, row in re.findall(r"(?m)^\[(\w+)\]((?: \w{8})+)$", body):
            words |= {int(at, 16) + 4 * n: int(word, 16) for n, word in enumerate(row.split())}
        buffers[name.lower(), address] = words
    return buffers


@each_container
def test_buffers_agree_with_the_log_and_with_intel_error_decode(submission, container, tmp_path):
    (path := tmp_path / "error").write_bytes(error_state(submission, container))
    dump = parse(path.read_bytes())
    assert dump.gaps == []
    from_the_log = {b.address: whole(b) for b in dump.buffers if b.name in ("batch", "user")}
    captured = set(submission.buffers) - submission.uncaptured
    assert len(captured) > 3
    expected = captured if CONTAINERS[container].has_user_buffers else {submission.batch_address}
    assert from_the_log == {address: submission.buffers[address] for address in expected}

    printed = printed_by_intel_error_decode(path)
    ours = {(b.name.lower().removesuffix(" buffer"), b.address): b for b in dump.buffers}
    assert printed.keys() == ours.keys()
    for key, buffer in ours.items():
        words = dict(zip(range(0, buffer.size, 4), array("I", whole(buffer)), strict=True))
        assert printed[key].items() <= words.items()
        # Its decoder of commands passes over some words.
        assert len(printed[key]) > 0.9 * len(words)


@each_container
def test_every_era_gives_the_same_facts(container):
    acthd, busy = SMALL.batch_address + 0x40, {"INSTDONE": 0xFFD, "SC_INSTDONE": 0xFFE}
    busy |= {"ROW_INSTDONE[0][0]": 0xFFB}
    text = error_state(SMALL, container, acthd=acthd, ipehr=0x7B000005, instdone=busy)
    dump = parse(text + b"\nAny ideas? It also says\n  IPEHR: 0x00000000\nPCI ID: 0x0000\n")
    (engine,) = dump.engines
    assert (engine.kind, engine.is_hung, engine.batches) == ("render", True, [SMALL.batch_address])
    expected = {"ACTHD": acthd, "BBADDR": acthd | 1, "FADDR": acthd + 64, "IPEHR": 0x7B000005}
    if CONTAINERS[container].encoding == "hex":
        busy = {"INSTDONE": 0xFFD, "INSTDONE_1": 0xFFE, "INSTDONE_3": 0xFFB}
    assert engine.registers.items() >= (expected | busy).items()
    assert {b.engine for b in dump.buffers if b.name in ("batch", "ring")} == {engine.name}
    assert (dump.pci_id, dump.stamp, dump.gaps) == (0x1912, "1700000000 s 5 us", [])
    assert dump.kernel == "{}.{}.0-synthetic".format(*CONTAINERS[container].release)
    if container == "3.8-hex":
        line, owner = "Hangcheck timer elapsed... GPU hung", (None, None)
    else:
        line, owner = text.partition(b"\n")[0].decode(), ("draws", 4242)
    assert (dump.process, dump.pid) == (engine.process, engine.pid) == owner
    assert dump.failure == signal_in(f"[drm] {line}", 0).failure


@pytest.mark.parametrize("container", ["4.4-hex", "4.19-zlib", "7.3-guc"])
@pytest.mark.parametrize(
    "name", [b"Web Content", b"a [1], b[2] ) c", b"\xff\xfe", b"x\nKernel: 1\n"]
)
def test_a_process_may_have_any_name(container, name):
    dump = parse(error_state(SMALL, container, process=name))
    owner = (name.decode(errors="backslashreplace"), 4242)
    assert (dump.process, dump.pid) == (dump.engines[0].process, dump.engines[0].pid) == owner
    assert dump.kernel.endswith("synthetic")
    assert dump.gaps == []


@pytest.mark.parametrize(
    ("line", "request_"),
    [
        (
            "seqno 0xffffffff, emitted 77, tail 0x00000010",
            EngineRequest("0xffffffff", "queue", None, None, "at jiffy 77", True),
        ),
        (
            "pid 7, seqno 0x00000003, emitted 77, head 0x00000000, tail 0x00000010",
            EngineRequest("0x00000003", "queue", 7, "Xorg", "at jiffy 77", False),
        ),
        (
            "pid 8, ban score 0, seqno        2:00000002, emitted 50ms ago, head 00000000",
            EngineRequest("2:00000002", "queue", 8, None, "50 ms before the dump was read", True),
        ),
        (
            "pid 7, seqno       1a:00000009!+, prio -2, emitted -240ms, start 00001000",
            EngineRequest("1a:00000009", "queue", 7, "Xorg", "6240 ms before the dump", True),
        ),
    ],
)
def test_requests_of_each_era(line, request_):
    dump = parse(
        "Time: 1 s 2 us\nCapture: 9 jiffies; 52 ms ago, 6000 ms after epoch\n"
        "blt command stream:\n  seqno: 0x00000002\n"
        f"blitter ring --- 1 requests\n  {line}\n"
        "blitter ring --- 1 waiters\n seqno 0x00000003 for Xorg [7]\n"
    )
    assert [(e.kind, e.requests) for e in dump.engines] == [("blitter", [request_])]


@pytest.mark.parametrize(
    ("headline", "of_the_second"),
    [
        ("GPU HANG: ecode 12:0:00000000", "  ELSP[0]:  ELSP[1]:  hung: 1\n"),
        ("GPU HANG: ecode 12:4:00000000", ""),
        ("GPU HANG: ecode 9:1:0x00000000, hang on vcs0", ""),
        ("GPU HANG: ecode 9:1:0x00000000, stopped heartbeat on vcs0", ""),
        ("GPU HANG: ecode 9:1:0x00000000", "  hangcheck: hung [40]\n"),
        ("GPU HANG: ecode 9:1:0x00000000", "  hangcheck stall: yes\n"),
    ],
)
def test_which_engine_hung(headline, of_the_second):
    engines = "rcs0 command stream:\n  hung: 0\nvcs0 command stream:\n"
    dump = parse(f"{headline}\n{engines}{of_the_second}")
    assert [(e.name, e.is_hung) for e in dump.engines] == [("rcs0", False), ("vcs0", True)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("render", "rcs0"),
        ("render", "rcs"),
        ("blt", "bcs0"),
        ("bsd", "vcs0"),
        ("bsd2", "vcs1"),
        ("vebox", "vecs0"),
    ],
)
def test_an_engine_that_one_dump_names_in_two_ways_is_one(old, new):
    """Linux 4.15 has the new names in the headline, and the old ones above the registers."""
    dump = parse(
        f"GPU HANG: ecode 9:0:0x00000000, reason: Hang on {new}, action: reset\n"
        f"{old} command stream:\n  IPEHR: 0x7b000005\n"
        f"{new} (submitted by game [7]) --- gtt_offset = 0x00000000 00001000\n~{'z' * 1024}\n"
        "i915.modeset=-1\n"
    )
    (engine,), (batch,) = dump.engines, dump.buffers
    assert (engine.is_hung, engine.registers, engine.batches) == (
        True,
        {"IPEHR": 0x7B000005},
        [0x1000],
    )
    assert (batch.engine, dump.process, dump.gaps) == (engine.name, "game", [])


def test_a_dump_cut_after_its_header_has_the_engine_of_the_active_process():
    text = small("4.4-hex").partition(b"\n")[2].partition(b"  hangcheck")[0]
    dump = parse(text + b"blt command stream:\n")
    assert [(e.name, e.is_hung) for e in dump.engines] == [("render", True), ("blt", False)]
    assert (dump.process, dump.pid) == ("draws", 4242)


def test_firmware_and_faults():
    text = small("7.3-guc").replace(b"FAULT_REG:  0x00000000", b"FAULT_REG:  0x000000c1")
    halves = b"DATA0:  0x00000002\n      GEN12_FAULT_TLB_DATA1:  0x00000001"
    dump = parse(text.replace(b"DATA0:  0x00000000", halves))
    assert dict(dump.rows)["Firmware"] == "GuC 70.36.0, HuC 7.9.3, DMC 1.27"
    assert dict(dump.rows)["Faults"] == "rcs0 FAULT_REG 0x000000c1, FAULT_TLB_DATA 0x100000002"


def test_an_old_status_page_has_four_words_to_a_line():
    rows = "".join(f"[{16 * n:04x}] {n:08x} 00000001 00000002 00000003\n" for n in range(64))
    (page,) = parse(f"Time: 1 s\nbsd ring --- HW Status = 0x00001000\n{rows}Pipe [0]:\n").buffers
    assert whole(page) == b"".join(struct.pack("<4I", n, 1, 2, 3) for n in range(64))
    assert (page.engine, page.damage) == ("bsd", None)


@pytest.mark.parametrize("container", ["3.8-hex", "4.19-plain", "6.1-zlib", "7.3-guc"])
def test_a_dump_cut_anywhere_before_its_closing_section_is_partial(container):
    text = small(container)
    complete = parse(text)
    end = re.search(rb"Pipe \[0\]:" if "hex" in container else rb"i915\.modeset=-1", text).end()
    lines = [line.end() for line in re.finditer(rb"(?m)^(?!\w{8} :).*\n", text[:end])]
    cuts = {end, *range(0, end, end // 40), *(n + step for n in lines for step in (-3, 0))}
    for cut in sorted(cuts):
        dump = parse(text[:cut])
        assert dump.gaps, cut
        for buffer, original in zip(dump.buffers, complete.buffers, strict=False):
            assert buffer.address == original.address
            assert whole(original).startswith(whole(buffer))
            assert buffer.damage or buffer == original
        for engine in dump.engines:
            assert engine.registers.get("IPEHR") in (None, complete.engines[0].registers["IPEHR"])


@pytest.mark.parametrize("container", ["4.4-hex", "6.1-plain", "6.1-zlib"])
def test_a_hole_in_a_buffer_spares_its_start_and_the_other_buffers(container):
    text = small(container)
    at = text.index(encode(NOISE[:PAGE], CONTAINERS[container].encoding)) + 2100
    dump = parse(text[:at] + text[at + 105 :])
    (damaged,) = [buffer for buffer in dump.buffers if buffer.damage]
    assert damaged.data.startswith(NOISE[:400])
    assert dump.gaps == [f"The batch buffer at 0x100001000 is damaged: {damaged.damage}."]
    assert len(dump.buffers) == len(parse(text).buffers)


def test_an_excerpt_that_keeps_both_ends_is_partial():
    excerpt = re.sub(rb"rcs0 --- .*\n.*\n", b"[...]\n", small("6.12-zlib"))
    assert parse(excerpt).gaps == ["It lacks the batch of rcs0."]


def test_a_wrong_checksum_keeps_nearly_all_of_the_data():
    decoded = Contents().ascii85(ascii85(zlib.compress(NOISE)[:-4] + b"oops"), is_compressed=True)
    assert decoded.damage == "its data is corrupt"
    assert decoded.data.startswith(NOISE[:-8])


runs = st.one_of(
    st.binary(max_size=9),
    st.sampled_from([bytes(4), b"\xff" * 8, bytes(140_000), NOISE[:26_212], NOISE[:30_000]]),
)


@settings(max_examples=30)
@given(st.lists(runs, max_size=4).map(b"".join), st.sampled_from(["hex", "plain", "zlib"]))
def test_each_encoding_gives_back_the_data(data, encoding):
    text, contents = encode(data, encoding), Contents()
    if encoding == "hex":
        decoded = contents.hex(text)
    else:
        decoded = contents.ascii85(text[1:], is_compressed=encoding == "zlib")
    assert decoded == (data.rstrip(b"\0"), len(data) + -len(data) % PAGE, None)


@pytest.mark.parametrize("line", [0, 1, 127, 128, 129, 1535, 1536, 1559, 1560, 2047])
def test_hex_ends_at_a_stray_character_and_not_at_other_spacing(line):
    data = NOISE[:PAGE].replace(b"\0", b"\1") * 2
    lines = encode(data, "hex").splitlines(keepends=True)

    def read_with(changed):
        text = b"".join([*lines[:line], changed, *lines[line + 1 :]])
        decoded, end = read_data(b"header\n" + text + b"next\n", 7, Contents())
        return decoded, end == 7 + len(text)

    assert read_with(lines[line].replace(b":  ", b": ")) == ((data, len(data), None), True)
    for place in range(len(lines[line]) - 1):
        decoded, _ = read_with(lines[line][:place] + b"g" + lines[line][place + 1 :])
        assert (decoded.data, bool(decoded.damage)) == (data[: 4 * line], True)


@pytest.mark.parametrize("place", range(5))
def test_ascii85_takes_any_digit_and_nothing_else_at_each_place_in_a_word(place):
    for character in set(range(256)) - set(b"\nz" if place == 0 else b"\n"):
        word = bytearray(b"r8W-!")
        word[place] = character
        decoded = Contents().ascii85(b"5sdq," + word + b"5sdq,")
        try:
            middle = base64.a85decode(word, ignorechars=b"")[::-1]
        except ValueError:
            assert decoded == (b"DCBA", 4, "its data is corrupt"), word
        else:
            assert decoded == (b"DCBA" + middle + b"DCBA", 12, None), word


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*b'z ! u v s8W-! s8W-" 5sdq, !!!!#'.split(), b"\xff"])))
def test_ascii85_stops_where_the_standard_library_does(pieces):
    text, expected, used = b"".join(pieces), b"", 0
    while group := re.match(rb"z|.{5}", text[used:]):
        try:
            expected += base64.a85decode(group[0])[::-1]
        except ValueError:
            break
        used += group.end()
    data, size, damage = Contents().ascii85(text)
    assert (data, size) == (expected.rstrip(b"\0"), len(expected))
    assert bool(damage) == (used < len(text))


@settings(max_examples=150)
@given(st.sampled_from(list(CONTAINERS)), st.randoms(use_true_random=True))
def test_a_mutated_dump_is_still_read(container, chance):
    lines = re.findall(rb"(?:\w{8} :.*\n)+|.*\n", small(container))
    for _ in range(chance.randrange(1, 12)):
        number = chance.randrange(len(lines))
        line = lines[number]
        at = chance.randrange(len(line) + 1)
        inserted = chance.choice([b"", b"\n", b"-", b"9" * 30, b"9" * 5000, chance.randbytes(3)])
        changed = line[:at] + inserted + line[at + chance.randrange(3) :]
        lines[number] = chance.choice([changed, changed, b"", chance.choice(lines)])
    dump = parse(b"".join(lines))
    assert all(len(b.data) <= b.size and b.address < 1 << 64 for b in dump.buffers)
    assert dump.gaps or not any(buffer.damage for buffer in dump.buffers)


def bomb(mebibyte, count):
    """After a full flush, the same input compresses to the same bytes."""
    packer = zlib.compressobj()
    first, again = (packer.compress(mebibyte) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    block = again * 4
    first += b"\0\0\0\xff\xff" * (-len(first) % 4)
    return b":" + ascii85(first) + ascii85(block) * (count // 4) + b"\n"


UNDER_A_MEMORY_CAP = """
import resource, sys
from flightrec.inspect.dumps import contents, i915
from flightrec.errors import FlightrecError
resource.setrlimit(resource.RLIMIT_AS, (250 << 20, 250 << 20))
try:
    i915.parse(sys.stdin.buffer.read(), contents.Contents())
except FlightrecError as error:
    print(error)
"""
HEADER = b"rcs0 --- user = 0x00000000 00001000\n"


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: (HEADER + bomb(bytes(1 << 20), 600)) * 2, "inflate to more than 1 GiB"),
        (lambda: HEADER + b"~" + b"z" * (65 << 20) + b"!!!!#\n", "more than 256 MiB of data"),
        (lambda: (HEADER + b"~z\n") * 20_001, "more than 20000 buffers"),
        (lambda: b"\n" * 200_001, "more than 200000 lines"),
        (lambda: b"".join(b"e%d command stream:\n" % n for n in range(257)), "256 engines"),
    ],
    ids=["inflated", "kept", "buffers", "lines", "engines"],
)
def test_limits_are_refused_under_a_memory_cap(make, limit):
    command = [sys.executable, "-c", UNDER_A_MEMORY_CAP]
    assert limit in subprocess.check_output(command, input=b"Time: 1 s\n" + make()).decode()


def test_the_limit_on_data_holds_for_all_buffers_together(monkeypatch):
    monkeypatch.setattr("flightrec.inspect.dumps.contents.LARGEST_KEPT", len(NOISE))
    contents = Contents()
    contents.ascii85(ascii85(NOISE + bytes(PAGE)))
    with pytest.raises(FlightrecError, match="of data, which is the limit"):
        contents.hex(b"00000000 :  00000001\n")
