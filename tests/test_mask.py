"""Masks, as people type them."""

import pytest

from flightrec.errors import FlightrecError
from flightrec.mask import for_kernel, parse_mask


@pytest.mark.parametrize(
    ("text", "mask"),
    [
        ("0x11E", 0x11E),
        ("14", 14),
        ("0", 0),
        ("KMS, dp", 0x104),
        ("default+core", 0x15F),
        ("intel", 0xE),
    ],
)
def test_masks(text, mask):
    assert parse_mask(text) == mask


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("default", 0x11E),
        ("default,vbl", 0x13E),
        ("atomic,state", 0x50),
        ("chromeos-debug", 0x1DE),
        ("all", 0x3FF),
        ("none", 0),
    ],
)
def test_the_default_does_not_make_the_kernel_dump_atomic_states(text, written):
    assert for_kernel(parse_mask(text)) == written


@pytest.mark.parametrize("text", ["", "0x400", "-1", "kms,,dp", "11e", "010", "٣", "9" * 5000])
def test_bad_masks(text):
    with pytest.raises(FlightrecError, match="is not a mask"):
        parse_mask(text)
