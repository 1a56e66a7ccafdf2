"""printf's edges. The booted kernels check the ordinary cases against dmesg."""

import ctypes
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightrec.ebpf import planner
from flightrec.ebpf.layout import WIDTH_FROM_ARGUMENT, Kind, Value
from flightrec.ebpf.reading import gfp
from flightrec.ebpf.reading.fast_path import fast_path_for
from flightrec.ebpf.reading.printf import Format
from flightrec.ebpf.reading.values import Context, Node

CONTEXT = Context(b"a key", [(0xCC0, "GFP_KERNEL"), (0x100, "__GFP_ZERO")])
ADDRESS = 0xFFFF888012345678
STEPS = planner.steps()


def render(text, *arguments, context=CONTEXT):
    return Format(text, context).render(arguments)


def plan(text):
    """What the BPF program's loop makes of a format."""
    state = width = 0
    planned = []
    for byte in text.encode():
        step = STEPS[state * 128 + min(byte, 127)]
        state, width = step.next, width * step.scale + step.add
        if step.starts_argument:
            planned.append(None)
        if step.plans_argument:
            planned[-1] = (Kind(step.kind), width)
    return planned


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("%d %u", [0xDEAD_FFFF_FFFF, 0xDEAD_0000_0001], "-1 1"),
        ("%#x %.0d %#o", [0, 0, 0], "0x0 0 0"),
        ("%*d|%-*d|", [2**32 - 3, 1, 3, 2], "1  |2  |"),
        ("%d and %d, %s, %*ph", [1], "1 and <<not captured>>, <<not captured>>, <<not captured>>"),
        ("%d then %f and %d\n", [1], "1 then <<%f and %d not understood>>"),
        ("%*% %*.*% %s", [9, 9, 9, b"next"], "% % next"),
        ("100%", [], "100<<% not understood>>"),
        ("%s", [Value.UNREADABLE], "<<unreadable>>"),
        ("%.3s", [b"x" * 241], "xxx"),
        ("%.250s", [b"x" * 241], "x" * 240 + "<<cut>>"),
        ("%*pE", [300, b"x" * 240], "x" * 240 + "<<cut>>"),
        ("%pM", [ADDRESS], "<<%pM not understood>>"),
        ("%pGg", [(0x1DC0).to_bytes(4, "little")], "GFP_KERNEL|__GFP_ZERO|0x1000"),
        ("%pOFfc", [Node(b"arm,mali", ["", "soc", "gpu@1000"])], "/soc/gpu@1000:arm,mali"),
        ("%pOFnp", [Node(Value.NULL, ["", "gpu@1000"])], "gpu:<<%pOFp not understood>>"),
    ],
)
def test_renders(text, arguments, expected):
    assert render(text, *arguments) == expected


def test_a_huge_width_is_bounded():
    assert len(render("%*d%999999999d", 2**31 - 1, 1, 1)) == 2048


@pytest.mark.parametrize("conversion", ["%p", "%px", "%pK", "%pe", "%pd", "%pB", "%20p", "%pZ"])
def test_no_pointer_shows_its_address(conversion):
    assert "12345678" not in render(conversion, ADDRESS)


def test_a_pointer_is_the_same_throughout_one_ring_and_no_other():
    first, again, symbol = render("%p %p %ps", ADDRESS, ADDRESS, b"%#x" % ADDRESS).split()

    assert first == again == symbol
    assert first != render("%p", ADDRESS + 8)
    assert first != render("%p", ADDRESS, context=Context(b"another key"))


def test_allocation_flags_without_their_names_are_marked():
    assert render("%pGg", b"\1\0\0\0", context=Context(b"")) == "0x1<<%pGg not understood>>"


def test_reads_the_kernels_names_for_allocation_flags():
    print_format = (
        '__print_flags(REC->gfp_flags, "|", '
        "{( unsigned long)(((( gfp_t)(0x400u|0x800u)) | (( gfp_t)0x40u)) "
        '& ~(( gfp_t)0x800u)), "GFP_A"}, '
        '{( unsigned long)(( gfp_t)((((1UL))) << (8))), "__GFP_B"} )'
    )

    assert gfp.parse_names(print_format) == [(0x440, "GFP_A"), (0x100, "__GFP_B")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%%s 100%% é%c", [(Kind.INT, 0)]),
        ("%hhx%zu%-8lld", [(Kind.INT, 0), (Kind.LONG, 0), (Kind.LONG, 8)]),
        ("%16phN%ps", [(Kind.BYTES, 16), (Kind.SYMBOL, 0)]),
        ("%*pbl", [(Kind.INT, WIDTH_FROM_ARGUMENT), (Kind.BITMAP, WIDTH_FROM_ARGUMENT)]),
        ("%p%pad%pra%pr", [(Kind.POINTER, 0), (Kind.BYTES, 8), (Kind.BYTES, 16), (Kind.BYTES, 32)]),
        ("%p s %pus %ptR", [(Kind.POINTER, 0)] * 3),
        ("%d %f %s", [(Kind.INT, 0)]),
    ],
)
def test_plans(text, expected):
    assert plan(text) == expected


def test_the_renderer_takes_exactly_what_the_planner_captures():
    generator = random.Random(2)
    suffixes = [*planner.POINTER_SUFFIXES, "", "e", "4cc", "hN", "bl", "tSp", "I4", "OFfc", "G"]

    def piece():
        ending = generator.choice([*"diuxXocs%", "llx", "hhd", "zu", *("p" + s for s in suffixes)])
        fields = [generator.choice(c) for c in (["", "-", "0#"], ["", "7", "*"], ["", ".2", ".*"])]
        return f"%{''.join(fields) if ending != '%' else ''}{ending}" + generator.choice(["", " s"])

    def value(kind, width):
        if kind in (Kind.INT, Kind.LONG, Kind.POINTER):
            return generator.choice([0, 5, 2**32 - 1, ADDRESS])
        return {Kind.NESTED: "inner", Kind.NODE: Node(b"c", ["", "n"])}.get(
            kind, generator.randbytes(width if 0 < width < 64 else 5)
        )

    for _ in range(3000):
        text = "".join(piece() for _ in range(generator.randrange(6))) + "|%d"
        values = [value(*planned) for planned in plan(text)]

        rendered = render(text, *values[:-1], 424242)

        assert rendered.endswith("|424242"), text
        assert "<<not captured>>" not in rendered, text


def test_the_fast_path_gives_what_the_full_renderer_gives():
    generator = random.Random(3)
    endings = [*"diuxXsp%", "llx", "lld", "hhd", "hhx", "hd", "hu", "zu"]
    integers = [0, 1, 200, 40000, 2**31, 2**32 - 1, 2**63, 2**64 - 1, ADDRESS]
    taken = 0

    for _ in range(4000):
        choices = (
            ["", "", "-", "0", "#", "#0", "-0", "+"],
            ["", "", "3", "12"],
            ["", "", ".", ".0", ".5"],
        )
        text = "".join(
            "%" + "".join(map(generator.choice, choices)) + generator.choice(endings) + " \xe9"
            for _ in range(generator.randrange(4))
        )
        kinds, values, stored = bytes(kind for kind, _ in plan(text)), [], b""
        for kind in kinds:
            if kind == Kind.STRING:
                values.append(generator.randbytes(generator.randrange(9)))
                stored += bytes([len(values[-1])]) + values[-1]
            elif kind == Kind.POINTER:
                values.append(generator.choice([0, -22, 2**30 + 5, -(2**31)]) % 2**64)
                stored += values[-1].to_bytes(8, "little")[:4]
            else:
                values.append(generator.choice(integers))
                stored += values[-1].to_bytes(8, "little")[: 4 * kind]

        if fast_path := fast_path_for(text, kinds, CONTEXT):
            taken += 1
            assert fast_path.render(stored).decode("latin-1") == render(text, *values), text
            assert not stored or fast_path.render(stored[:-1]) is None

    assert taken > 2000


@st.composite
def ordinary_conversions(draw):
    """Those on which the kernel and the C library agree, with the argument for each of them."""
    flags = draw(st.sampled_from(["", "-", "0"])) + draw(st.sampled_from(["", "1", "7", "30"]))
    if draw(st.booleans()):
        text = draw(st.text(string.printable, max_size=40)).encode()
        precision = draw(st.sampled_from(["", ".1", ".9"]))
        return f"%{flags.lstrip('0')}{precision}s", text, text
    number = draw(st.integers(0, 2**64 - 1))
    length = draw(st.sampled_from(["hh", "h", "", "l", "ll", "z", "t"]))
    return f"%{flags}{length}{draw(st.sampled_from('diuxXo'))}", number, ctypes.c_uint64(number)


@settings(max_examples=300)
@given(st.lists(ordinary_conversions(), max_size=6))
def test_integers_and_strings_come_out_as_the_c_library_prints_them(conversions):
    text = "".join(f"<{conversion}>" for conversion, _, _ in conversions)
    expected = ctypes.create_string_buffer(1024)
    ctypes.CDLL(None).snprintf(expected, 1024, text.encode(), *(c for _, _, c in conversions))

    assert render(text, *(value for _, value, _ in conversions)) == expected.value.decode()


@settings(max_examples=300)
@given(st.text("%%%*.-#0159dlhsxpeEbhrRUVat4cGgOFSN \n", max_size=24), st.randoms())
def test_any_format_renders_from_what_was_planned_for_it(text, generator):
    def value(kind, width):
        if kind in (Kind.INT, Kind.LONG, Kind.POINTER):
            return generator.getrandbits(64)
        nested = {Kind.NESTED: "inner", Kind.NODE: Node(b"c", ["", "n"])}
        size = width if kind == Kind.BYTES and width <= 240 else generator.randrange(241)
        return generator.choice(
            [nested.get(kind, generator.randbytes(size)), Value.NULL, Value.UNREADABLE]
        )

    rendered = render(f"start {text}", *(value(*planned) for planned in plan(text)))

    assert rendered.startswith("start")
    assert "<<not captured>>" not in rendered
