"""Setting up the probes, with a loader that makes no system calls."""

import os
from types import SimpleNamespace

import pytest

from flightrec.ebpf import loader, recipe
from flightrec.ebpf.descriptors import Descriptors
from flightrec.ebpf.layout import Map
from flightrec.ebpf.probes import Probes
from flightrec.units import MIB

PROGRAMS = {recipe.ON_MODULE_LOAD: b""}


def open_anything(*_):
    return os.open(os.devnull, os.O_RDONLY)


def open_descriptors():
    return set(os.listdir("/proc/self/fd"))


@pytest.fixture
def fds(monkeypatch):
    for function in ("create_map", "load", "attach_tracepoint"):
        monkeypatch.setattr(loader, function, open_anything)
    store = SimpleNamespace(inherited=list, keep=lambda *_: None, discard=lambda _: None)
    return Descriptors(store, recipe.FAMILY, "1", last=Map.STATE.key)


@pytest.mark.parametrize("has_tracepoint", [True, False])
def test_the_lasting_maps_stay_open_until_they_are_discarded(fds, monkeypatch, has_tracepoint):
    def no_tracepoint(*_):
        raise FileNotFoundError

    if not has_tracepoint:
        monkeypatch.setattr(loader, "attach_tracepoint", no_tracepoint)
    before = open_descriptors()

    Probes(fds, MIB).create_lasting_maps(PROGRAMS)

    assert all(os.fstat(fds[which.key]) for which in recipe.LASTING_MAPS)
    assert (recipe.MODULE_LOAD in fds) == has_tracepoint
    fds.discard_all()
    assert open_descriptors() == before


def test_a_refused_program_leaves_no_map_open(fds, monkeypatch):
    def refuse(*_):
        raise loader.RejectedError("unknown func")

    monkeypatch.setattr(loader, "load", refuse)
    before = open_descriptors()

    with pytest.raises(loader.RejectedError):
        Probes(fds, MIB).create_lasting_maps(PROGRAMS)

    fds.discard_all()
    assert open_descriptors() == before
