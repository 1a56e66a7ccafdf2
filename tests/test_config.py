"""The configuration file and the daemon's flags."""

from pathlib import Path

import pytest

from flightrec import config
from flightrec.errors import FlightrecError
from flightrec.mask import categories_in
from flightrec.units import MIB

CLEAN = (
    '# Für später\nmask = "kms,atomic"\nsize = "2M"\nstate_dir = "/srv/x"\nrelease_dumps = false\n'
)
MEANT = config.Config(mask=0x14, size=2 * MIB, state_dir=Path("/srv/x"), release_dumps=False)


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        path = tmp_path / "flightrec.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(path, flags)

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("\n", "  \n\n\t").rstrip(),
        CLEAN.replace('"kms,atomic"', "0x14").replace('"2M"', "2097152"),
        CLEAN.replace('"kms,atomic"', '["KMS", "atomic"]').replace("2M", "2 MiB"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(load, content):
    assert load(content) == MEANT


def test_defaults_and_flags(load):
    assert load("") == config.Config("auto", 0x15E, 8 * MIB, Path("/var/lib/flightrec"), True)
    assert load(CLEAN, mask="dp").mask == 0x100


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        ("\nsize = 8M", "line 2", 'size = "8M"'),
        ('sise = "8M"', "no setting 'sise'", "size"),
        ("[flightrec]\nmask = 4", "no setting 'flightrec'", "mask"),
        ('mask = "kms,atomc"', "mask: 'atomc'", "atomic"),
        ("mask = true", "mask: 'true'", "0x3ff"),
        ('mask = "full"', "only for a while", "flightrec mask full"),
        ("size = 8", "8 bytes", "8M"),
        ('size = "4G"', "4 GiB", "256 MiB"),
        ('backend = "bpf"', "'bpf'", "ebpf"),
        ('state_dir = "here"', "absolute", "slash"),
        ('release_dumps = "no"', "'no'", "true or false"),
        (CLEAN.encode("utf-16"), "not UTF-8", "Save it as UTF-8"),
        ("#" * 100_000, "larger than", "configuration"),
        ("mask = " + "[" * 5000, "not valid TOML", "one setting"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_refused_with_the_cause_and_the_remedy(load, content, cause, remedy):
    with pytest.raises(FlightrecError) as refusal:
        load(content)

    assert "flightrec.toml" in refusal.value.cause
    assert cause in refusal.value.cause
    assert remedy in refusal.value.remedy


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(FlightrecError, match="No such file"):
        config.load(tmp_path / "absent.toml")


def test_the_default_mask_has_the_category_of_amdgpus_flips(load):
    assert categories_in(load("").mask) == ["driver", "kms", "prime", "atomic", "state", "dp"]
