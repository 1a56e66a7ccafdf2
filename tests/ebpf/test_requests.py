"""What a request's numbers mean, for properties that virtio-gpu does not have."""

from types import SimpleNamespace

import pytest

from flightrec.ebpf import layout, names
from flightrec.ebpf.names import Definition
from flightrec.ebpf.requests import decode
from flightrec.report.requests import entry

ROTATION = Definition("rotation", names.BITMASK, enums={0: "rotate-0", 4: "reflect-x"})
COLORSPACE = Definition("Colorspace", names.ENUM, enums={9: "BT2020_RGB"})
WIDTH = Definition("CRTC_W", names.RANGE, (0, 2**31 - 1))
FENCE = Definition("IN_FENCE_FD", names.SIGNED_RANGE, (2**64 - 1, 2**31 - 1))


def failed(*settings):
    """Each setting is a definition, its value and the one before."""
    raw = layout.RawRequest(error=22, flags=0x201, object_count=2, property_count=len(settings))
    raw.objects[:2], raw.counts[1] = (1, 2), len(settings)
    for at, (_, value, before) in enumerate(settings):
        raw.properties[at], raw.values[at] = at, value
        raw.before[at], raw.has_before[at] = before or 0, before is not None
    card = SimpleNamespace(
        card=lambda: "card1", object="[PLANE:{}]".format, definition=lambda at: settings[at][0]
    )
    return decode(raw, card)


@pytest.mark.parametrize(
    ("definition", "value", "text"),
    [
        (ROTATION, 0x51, "rotate-0|reflect-x|0x40"),
        (COLORSPACE, 9, "BT2020_RGB"),
        (COLORSPACE, 3, "3 (not one of its values)"),
        (WIDTH, -1, "-1 (outside its range, 0 to 2147483647)"),
        (FENCE, -1, "-1"),
        (FENCE, -2, "-2 (outside its range, -1 to 2147483647)"),
        (Definition("SRC_W", names.RANGE, (0, 2**32 - 1)), 0x780_8000, "1920.5"),
        (Definition("SRC_X", names.RANGE, (0, 2**32 - 1)), 0, "0"),
        (Definition("FB_ID", names.OBJECT), 77, "[FB:77] (not found)"),
        (Definition("GAMMA_LUT", names.BLOB), 90, "blob 90"),
        (Definition("OUT_FENCE_PTR", names.RANGE, (0, 2**64 - 1)), 0x7FFF_1234, "a pointer"),
    ],
)
def test_values(definition, value, text):
    (found,) = failed((definition, value, None)).properties

    assert (found.object, found.name, found.text) == ("[PLANE:2]", definition.name, text)
    assert found.value != 0x7FFF_1234


def test_a_failure_is_shown_as_its_difference():
    request = failed((WIDTH, 8, 9), (FENCE, -1, -1), (ROTATION, 1, None))

    assert entry(request, in_full=False).text.splitlines() == [
        "EINVAL for atomic commit with PAGE_FLIP_EVENT|NONBLOCK on card1; "
        "against the last that worked, it differs in",
        "  [PLANE:2] CRTC_W: 9 -> 8",
        "  [PLANE:2] rotation: not set before -> rotate-0",
        "unchanged: 1 more",
    ]
    assert entry(request, in_full=True).text.endswith("\n  [PLANE:2] IN_FENCE_FD=-1")
