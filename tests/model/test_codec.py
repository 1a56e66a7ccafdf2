"""Records become JSON and come back, and what is stored never follows a field's name."""

import json
from dataclasses import fields, is_dataclass
from typing import get_args, get_type_hints

import pytest

from flightrec.model import Entry, Json, codec, stored
from flightrec.model.evidence import Evidence
from flightrec.model.incident import Kind, Manifest, Piece, Role
from flightrec.model.outcomes import State
from flightrec.model.snapshot import SnapshotInfo
from flightrec.model.system import System
from flightrec.model.usage import Spell

from ..conftest import SAMPLES

MANIFEST = Manifest(
    kind=Kind.HANG,
    outcome_state=State.DEAD,
    stuck_job=(1, 2),
    pieces=[Piece("devcoredump-0", Role.CRASH_DUMP, size=5, is_whole=False)],
)


def records_in(shape):
    parts = get_type_hints(shape).values() if is_dataclass(shape) else get_args(shape)
    return {shape}.union(*map(records_in, parts))


def test_every_field_of_every_stored_record_has_its_key_written_down():
    reached = set().union(*map(records_in, (Manifest, System, Evidence, SnapshotInfo, Spell)))

    assert set(filter(is_dataclass, reached)) == set(stored.KEYS)
    for record in stored.KEYS:
        listed = [key.field for key in codec.keys_of(record)]
        assert sorted(listed) == sorted(field.name for field in fields(record))


@pytest.mark.parametrize(
    "record", [MANIFEST, System(), Evidence(waits_on=["a fence"], entries=[Entry(1, "x", "y")])]
)
def test_a_record_comes_back_as_it_was(record):
    assert codec.parse(type(record), codec.dumps(record)) == record


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/incidents/*/manifest.json")))
def test_a_released_manifest_is_written_again_with_all_that_it_held(path):
    released = json.loads(path.read_text())
    del released["format"]

    written = codec.to_json(codec.decode(Manifest, released))

    assert {key: written.get(key) for key in released} == released


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("kind", "novel"),
        ("pid", "12"),
        ("pid", True),
        ("monotonic_time", 2**64),
        ("seconds_to_outcome", float("nan")),
        ("time", "yesterday"),
        ("stuck_job", [1]),
        ("pieces", [{"name": "no role"}]),
        ("missing", "not a list"),
    ],
)
def test_a_value_of_the_wrong_type_costs_only_its_own_field(key, value):
    damaged = codec.to_json(MANIFEST) | {key: value}

    with pytest.raises(ValueError, match="damaged"):
        codec.decode(Manifest, damaged)
    salvaged, bad = codec.salvage(Manifest, damaged)

    assert (bad, salvaged.outcome_state) == ([key], State.DEAD)


@pytest.mark.parametrize("text", [b"", b"{", b"\xff", b"[]", b"[" * 100_000], ids=len)
def test_what_is_not_an_object_is_refused_with_a_reason(text):
    with pytest.raises(ValueError, match=r"^the file is (empty|damaged)"):
        codec.parse(Json, text)
