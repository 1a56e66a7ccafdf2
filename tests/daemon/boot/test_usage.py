"""The count of hours, and what begins a new spell."""

import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import trio

from flightrec.daemon.boot.usage import Usage
from flightrec.model.evidence import Evidence, Subject
from flightrec.model.system import System
from flightrec.model.usage import Software
from flightrec.store import usage
from flightrec.units import SECOND


@pytest.fixture
def record(store):
    record = store.boot_record("boot")
    record.begin(System("6.12 #1"), expects_end=False)
    return record


def resumed(record):
    storage, collectors = SimpleNamespace(writing=nullcontext), SimpleNamespace(listeners=[])
    counter = Usage(SimpleNamespace(storage=storage, collectors=collectors), record)
    trio.run(counter.resume)
    return counter


def test_only_time_with_a_lit_screen_counts_and_a_restart_carries_on(record, sysfs, monkeypatch):
    connector, now = sysfs.root / "class/drm/card0-DP-1", [0]
    connector.mkdir(parents=True)
    (connector / "enabled").write_text("enabled\n")
    monkeypatch.setattr(time, "monotonic_ns", lambda: now[0])

    for _ in range(2):
        counter = resumed(record)
        for dpms, seconds in (("On", 100), ("Off", 1000), ("On", 20)):
            (connector / "dpms").write_text(f"{dpms}\n")
            now[0] += seconds * SECOND
            counter.count()
        assert counter.is_due()
        trio.run(counter.save)
        assert not counter.is_due()

    (spell,) = usage.spells_of(record)
    assert (spell.software.kernel, spell.seconds) == ("6.12", 240)


def test_new_software_begins_a_spell_but_firmware_waits_for_the_next_boot(record):
    counter = resumed(record)

    for found in (
        Software(mesa="1", firmware="1"),
        Software(mesa="1", firmware="2", compositor="sway 1"),
        Software(mesa="2", firmware="2"),
    ):
        counter.learn(Subject("boot"), Evidence(software=found, monitors=["DEL"]))
    trio.run(counter.save)

    assert [spell.software for spell in usage.spells_of(record)] == [
        Software("6.12", "#1", mesa=mesa, firmware="1", compositor="sway 1") for mesa in "12"
    ]
