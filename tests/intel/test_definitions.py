"""genxml in each of its forms, and how batches are followed."""

import shutil
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightrec.errors import FlightrecError
from flightrec.intel import genxml, walk
from flightrec.intel.definitions import Definitions, load
from flightrec.intel.memory import Memory, Region
from flightrec.intel.model import Notice
from flightrec.intel.state import Context

from ..helpers.intel import other_mesas
from ..helpers.intel.logged import log, setting, size_of, structure, value
from ..helpers.intel.mesa_decode import flattened

NOOP, END, ARB_CHECK = 0, 0x05000000, 0x02800000
CHAIN, CALL, STORE = 0x18800101, 0x18C00101, 0x10200003


@pytest.fixture(autouse=True)
def own_cache(rig, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(rig.directory / "cache"))


@pytest.mark.parametrize(
    ("suite", "form"), [("trixie", b' start="'), ("trixie-backports", b' bits="')]
)
def test_a_newer_mesa_decodes_a_log_as_the_installed_one_does(rig, tmp_path, suite, form):
    driver = other_mesas.driver_of(suite)
    documents = genxml.named(driver).documents
    assert form in documents[120]
    assert b"<import" in documents[120]
    assert b"<import" not in next(genxml.installed()).documents[120]
    for generation in documents:
        assert load(generation, driver).structure("RENDER_SURFACE_STATE")
    run = log(rig, 125, tmp_path / "log", rig.program("draws"))

    old, new = run.commands(), run.commands("--genxml", driver)

    assert [command["name"] for command in new] == [command["name"] for command in old]
    pairs = [
        (theirs[name], number)
        for before, after in zip(old, new, strict=True)
        for theirs in [dict(flattened(after["fields"]))]
        for name, number in dict(flattened(before["fields"])).items()
        if name in theirs
    ]
    # Mesa corrects a few definitions in each release.
    assert sum(one == other for one, other in pairs) > 0.99 * len(pairs) > 2000
    work = {size_of(command): command for command in new if "state" in command}
    assert all(command["state"]["missing"] == [] for command in work.values())
    assert setting(work[9], "3DSTATE_RASTER")["labels"]["Cull Mode"] == "BACK"
    assert value(structure(work[9], "PS surface 1"), "Width") == 36
    assert work[5, 7, 1]["state"]["shaders"][0]["whole"]


def test_a_variant_of_a_command_is_known_by_its_flag():
    definitions = load(110, other_mesas.driver_of("trixie"))

    names = [definitions.instruction(h, "render").layout.name for h in (0x7B000005, 0x7B000808)]

    assert names == ["3DPRIMITIVE", "3DPRIMITIVE_EXTENDED"]


@pytest.fixture
def directory(tmp_path):
    for generation, document in genxml.named(other_mesas.driver_of("trixie")).documents.items():
        text = document.replace(b"\n", b"\r\n")
        (tmp_path / f"gen{generation}.xml").write_bytes(b"\xef\xbb\xbf<?xml version='1.0'?>" + text)
    (tmp_path / "gen10_rt.xml").write_text('<genxml name="RT" gen="9"><import name="x"/></genxml>')
    return tmp_path


def test_a_directory_serves_too(directory):
    assert load(90, directory).instruction(END, "render").layout.name == "MI_BATCH_BUFFER_END"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b"</genxml>", b"", "gen80.xml.* is missing"),
        (b"<field", b"<field <", "not well-formed"),
        (b'start="0"', b'start="99"', "has bits 99 to"),
        (b'"gen75.xml"', b'"gen90.xml"', "gen90.xml.* is missing"),
    ],
)
def test_damaged_definitions_are_refused(directory, old, new, complaint):
    path = directory / "gen80.xml"
    path.write_bytes(path.read_bytes().replace(old, new))

    with pytest.raises(FlightrecError, match=f"{complaint}.*--genxml"):
        load(90, directory)


def test_a_driver_is_searched_once_until_it_changes(tmp_path, monkeypatch):
    driver = tmp_path / "iris_dri.so"
    shutil.copy(other_mesas.driver_of("trixie"), driver)
    first = genxml.named(driver)
    monkeypatch.setattr(genxml, "_extracted", lambda _: b"")

    assert genxml.named(driver) == first
    driver.write_bytes(b"another release")
    with pytest.raises(FlightrecError, match="no whole genxml"):
        genxml.named(driver)


def decode(buffers, definitions=None, length=0):
    regions = [Region(at, 4096, struct.pack(f"<{len(d)}I", *d)) for at, d in buffers.items()]
    context = Context(definitions or load(90), "render")
    return [
        item.text if isinstance(item, Notice) else (item.command.address, item.command.level)
        for item in context.run(Memory(regions), next(iter(buffers)), length, 1)
    ]


@pytest.mark.parametrize("has_definitions", [True, False])
def test_chains_and_calls_are_followed(has_definitions):
    buffers = {
        0x1000: [CALL, 0x3000, 0, CALL, 0x3000, 0, CHAIN, 0x2000, 0xFFFF0000, ARB_CHECK],
        0x2000: [END],
        0x3000: [CHAIN, 0x4000, 0],
        0x4000: [ARB_CHECK, END],
    }
    called = [(0x3000, 1), (0x4000, 1), (0x4004, 1)]

    assert decode(buffers, None if has_definitions else Definitions.none(90)) == [
        *((0x1000, 0), *called, (0x100C, 0), *called, (0x1018, 0), (0x2000, 0))
    ]


def test_a_jump_that_the_batch_itself_fills_in_comes_back():
    def call(back):
        return [STORE, 0x2004, 0, back, 0, CHAIN, 0x2000, 0]

    found = decode({0x1000: [*call(0x1020), *call(0x1040), END], 0x2000: [CHAIN, 0, 0]})

    assert [at for at, _ in found] == [0x1000, 0x1014, 0x2000, 0x1020, 0x1034, 0x2000, 0x1040]


@pytest.mark.parametrize(
    ("dwords", "length", "notice"),
    [
        ([ARB_CHECK, CHAIN, 0x1000, 0], 0, "loops back to 0x1000"),
        ([CALL, 0x1000, 0, END], 0, "nest deeper than 3"),
        ([CHAIN, 0x9000, 0], 0, "not recorded"),
        ([CHAIN | 1 << 15, 0x1000, 0, END], 0, "a predicate decides"),
        ([ARB_CHECK], 0, "only zeros follow"),
        ([ARB_CHECK, ARB_CHECK, END], 8, "length is used up"),
    ],
)
def test_a_batch_that_does_not_end_says_why(dwords, length, notice):
    found = decode({0x1000: dwords}, length=length)

    assert len(found) < 12
    assert sum(notice in item for item in found if isinstance(item, str)) == 1


def test_calls_within_calls_are_bounded(monkeypatch):
    monkeypatch.setattr(walk, "MOST_COMMANDS", 1000)
    buffers = {at: [CALL, at + 0x1000, 0] * 100 + [END] for at in (0x1000, 0x2000, 0x3000)}

    assert decode(buffers | {0x4000: [END]})[1000:] == ["decoding stops here, after 1,000 commands"]


def test_an_unknown_command_is_raw_dwords():
    data = struct.pack("<4I", 0x7FFF0001, 7, 8, END)

    unknown, end = Context(load(90), "render").run(Memory([Region(0, 16, data)]), 0, 0, 1)

    assert (unknown.command.name, unknown.command.data) == (None, data[:12])
    assert end.command.name == "MI_BATCH_BUFFER_END"


HEADERS = [CHAIN, CALL, STORE, 0x7B000005, 0x61010011, 0x78100007, 0x7820000A, 0x782A0000]
HEADERS += [0x7105000D, 0x70020002, 0x72080025, 0x78080003, 0x11000001, 0x79190002, 0x78240000]
DWORDS = st.sampled_from(HEADERS) | st.integers(0, 600) | st.integers(0, 2**32 - 1)


@settings(max_examples=150)
@given(st.sampled_from([50, 70, 90, 125]), st.lists(DWORDS, min_size=1, max_size=200))
def test_any_bytes_decode_to_commands_that_are_in_memory(generation, dwords):
    data = struct.pack(f"<{len(dwords)}I", *dwords)
    context = Context(load(generation), "render")

    for item in context.run(Memory([Region(0, len(data), data)]), 0, 0, 1):
        if not isinstance(item, Notice):
            command = item.command
            assert command.data == data[command.address :][: len(command.data)] != b""
