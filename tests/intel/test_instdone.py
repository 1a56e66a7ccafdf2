"""The names of INSTDONE's bits, against intel_error_decode."""

import subprocess

import pytest

from flightrec.intel.definitions import Definitions, load
from flightrec.intel.devices import generation_of
from flightrec.intel.instdone import busy_units, is_instdone

IDLE = 0xFFFFFFFF
# Where genxml and the tool differ: by bit, ours and then the tool's.
GEN6 = {
    10: (["ISC2/3"], ["ISC 3/2"]),
    # The tool has all four arbiters on bit 31.
    **{19 + 4 * n: ([f"MA{n}"], []) for n in range(3)},
    31: (["MA3"], [f"Message Arbiter {n}" for n in (3, 2, 1, 0)]),
}
VF = {1: (["VFG"], ["VF"])}
GEN7 = VF | {22: (["SDE"], []), 23: (["RCCFBC CS"], [])}
GEN75 = GEN7 | {20: (["RS"], []), 21: (["CS"], [])}
GEN8 = VF | {23: (["RCCFBC CS"], ["FBC"])}
GEN11 = GEN8 | {12: (["TDG0"], ["TDG"]), 17: (["TSG0"], ["TSG"])}


def named_by_tool(tmp_path, pci_id, engine, register):
    """For each bit, what it calls busy when only that bit is 0."""
    lines = [f"  {register}: {IDLE ^ 1 << bit:#010x}\n" for bit in range(32)]
    dump = tmp_path / "error"
    dump.write_text(f"PCI ID: {pci_id:#06x}\n{engine} command stream:\n{''.join(lines)}")
    text = subprocess.check_output(["intel_error_decode", dump], text=True)
    answers = [answer.splitlines()[1:] for answer in text.split(f"  {register}: ")[1:]]
    assert len(answers) == 32
    return [[line.strip().removeprefix("busy: ") for line in answer] for answer in answers]


def unspaced(names):
    return [name.replace(" ", "") for name in names]


@pytest.mark.parametrize(
    ("pci_id", "register", "differences"),
    [
        *[(old, "INSTDONE", {}) for old in (0x3577, 0x2582, 0x29A2, 0x2A42, 0x0046)],
        *[(old, "INSTDONE1", {}) for old in (0x29A2, 0x2A42, 0x0046, 0x0126)],
        (0x0126, "INSTDONE", GEN6),
        (0x0166, "INSTDONE", GEN7),
        (0x0412, "INSTDONE", GEN75),
        (0x1616, "INSTDONE", GEN8),
        (0x1912, "INSTDONE", GEN8),
        (0x8A52, "INSTDONE", GEN11),
    ],
)
def test_each_bit_is_the_unit_that_intel_error_decode_names(
    tmp_path, pci_id, register, differences
):
    generation = generation_of(pci_id)
    definitions = load(generation) if generation >= 60 else Definitions.none(generation)
    theirs = named_by_tool(tmp_path, pci_id, "render", register)
    ours = [busy_units(definitions, "render", register, IDLE ^ 1 << bit) for bit in range(32)]
    pairs = enumerate(zip(ours, theirs, strict=True))
    assert {bit: (a, b) for bit, (a, b) in pairs if unspaced(a) != unspaced(b)} == differences


@pytest.mark.parametrize(
    ("engine", "kind", "unit"),
    [
        ("bcs0", "blitter", "Blitter"),
        ("vcs0", "video", "USB"),
        ("vecs0", "video enhancement", None),
    ],
)
def test_other_engines_have_their_own_units_where_the_tool_repeats_render_s(
    tmp_path, engine, kind, unit
):
    assert named_by_tool(tmp_path, 0x1912, engine, "INSTDONE")[1] == ["VF"]
    assert busy_units(load(90), kind, "INSTDONE", IDLE ^ 2) == ([unit] if unit else [])


@pytest.mark.parametrize(
    ("generation", "spellings", "bit", "unit"),
    [
        (125, "INSTDONE RING_INSTDONE", 2, "VS"),
        (125, "SC_INSTDONE GEN7_SC_INSTDONE SC_INSTDONE[3]", 3, "HIZ"),
        (125, "SC_INSTDONE_EXTRA GEN12_SC_INSTDONE_EXTRA", 9, "RCC1"),
        (125, "SC_INSTDONE_EXTRA2 GEN12_SC_INSTDONE_EXTRA2", 9, "RCC2"),
        (125, "SAMPLER_INSTDONE[0][1] GEN8_SAMPLER_INSTDONE", 18, "LSC L1BANK0"),
        (125, "ROW_INSTDONE[0][1] ROW_INSTDONE[12] GEN8_ROW_INSTDONE[1][0]", 7, "EU00 SS1"),
        (125, "GEOM_SVGUNIT_INSTDONE[0][1] XEHPG_INSTDONE_GEOM_SVG", 1, "VFL"),
        (125, "INSTDONE_GEOM_SVGUNIT[2]", 1, "VFL"),
        (50, "INSTDONE1 INSTDONE_1 SC_INSTDONE", 30, "CS"),
        (60, "INSTDONE1 INSTDONE_1 SC_INSTDONE", 31, "GAM"),
        (70, "INSTDONE INSTDONE_0", 2, "VS"),
        (70, "INSTDONE_1", 3, "HIZ"),
        (70, "INSTDONE_2", 0, "VME"),
        (70, "INSTDONE_3", 1, "PSD"),
    ],
)
def test_every_spelling_of_a_register_is_known(generation, spellings, bit, unit):
    for register in spellings.split():
        assert is_instdone(register)
        assert busy_units(load(generation), "render", register, IDLE ^ 1 << bit) == [unit]


def test_bits_that_are_no_unit_are_never_busy():
    assert busy_units(load(90), "video", "INSTDONE", IDLE ^ 1 ^ 1 << 29) == []


@pytest.mark.parametrize(
    ("generation", "kind", "register"),
    [
        (50, "video", "INSTDONE"),
        (50, "render", "INSTDONE_2"),
        (60, "render", "INSTDONE_2"),
        (90, "other", "INSTDONE"),
        (90, "blitter", "SC_INSTDONE"),
        (90, "render", "SC_INSTDONE_EXTRA"),
        (90, "render", "INSTPM"),
    ],
)
def test_a_register_without_names_is_not_called_idle(generation, kind, register):
    assert busy_units(load(generation), kind, register, 0) is None
    assert is_instdone(register) == (register != "INSTPM")
