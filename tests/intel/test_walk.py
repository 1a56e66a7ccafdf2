"""How batches are followed through jumps and calls, and where they end."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightrec.intel import walk
from flightrec.intel.definitions import Definitions, load
from flightrec.intel.memory import Memory, Region
from flightrec.intel.model import Notice
from flightrec.intel.state import Context

END, ARB_CHECK = 0x05000000, 0x02800000
CHAIN, CALL, STORE = 0x18800101, 0x18C00101, 0x10200003


@pytest.fixture(autouse=True)
def own_cache(rig, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(rig.directory / "cache"))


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
