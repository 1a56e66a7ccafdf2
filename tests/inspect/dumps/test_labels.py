"""The version in struct flightrec_label."""

import struct

import pytest

from flightrec.inspect.dumps.labels import Label, labels_in


def label(version):
    return struct.pack("<16sII104s", b"flightrec label", version, 64, b"lights")


@pytest.mark.parametrize("version", [1, 2])
def test_later_versions_keep_the_first_128_bytes(version):
    assert list(labels_in(label(version) + b"more")) == [Label(128, 64, "lights")]


def test_the_magic_without_a_version_is_no_label():
    assert list(labels_in(label(0))) == []
