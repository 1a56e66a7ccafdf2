"""genxml in each of its forms."""

import re
import shutil

import pytest

from flightrec.errors import FlightrecError
from flightrec.intel import genxml
from flightrec.intel.definitions import load

from ..helpers.intel import other_mesas
from ..helpers.intel.logged import log, setting, size_of, structure, value
from ..helpers.intel.mesa_decode import flattened

END = 0x05000000


@pytest.fixture(autouse=True)
def own_cache(rig, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(rig.directory / "cache"))


@pytest.mark.parametrize(
    ("suite", "form"), [("trixie", b' start="'), ("trixie-backports", b' bits="')]
)
def test_a_newer_mesa_decodes_a_log_as_the_installed_one_does(rig, tmp_path, suite, form):
    driver = other_mesas.driver_of(suite)
    documents = genxml.named(driver).documents
    assert form in documents[120]
    assert b"<import" in documents[120]
    assert b"<import" not in next(genxml.installed()).documents[120]
    for generation in documents:
        assert load(generation, driver).structure("RENDER_SURFACE_STATE")
    run = log(rig, 125, tmp_path / "log", rig.program("draws"))

    old, new = run.commands(), run.commands("--genxml", driver)

    # A command that the release withdraws is unknown, as is 3DSTATE_PUSH_CONSTANT_ALLOC_PS in 26.3.
    withdrawn = set(re.findall('<exclude name="(.+?)"', documents[125].decode()))
    names = [None if command["name"] in withdrawn else command["name"] for command in old]
    assert [command["name"] for command in new] == names
    assert names.count(None) < 0.02 * len(names)
    pairs = [
        (theirs[name], number)
        for before, after in zip(old, new, strict=True)
        for theirs in [dict(flattened(after["fields"]))]
        for name, number in dict(flattened(before["fields"])).items()
        if name in theirs
    ]
    # Mesa corrects a few definitions in each release.
    assert sum(one == other for one, other in pairs) > 0.99 * len(pairs) > 2000
    work = {size_of(command): command for command in new if "state" in command}
    assert all(command["state"]["missing"] == [] for command in work.values())
    assert setting(work[9], "3DSTATE_RASTER")["labels"]["Cull Mode"] == "BACK"
    assert value(structure(work[9], "PS surface 1"), "Width") == 36
    assert work[5, 7, 1]["state"]["shaders"][0]["whole"]


def test_a_variant_of_a_command_is_known_by_its_flag():
    definitions = load(110, other_mesas.driver_of("trixie"))

    names = [definitions.instruction(h, "render").layout.name for h in (0x7B000005, 0x7B000808)]

    assert names == ["3DPRIMITIVE", "3DPRIMITIVE_EXTENDED"]


@pytest.fixture
def directory(tmp_path):
    for generation, document in genxml.named(other_mesas.driver_of("trixie")).documents.items():
        text = document.replace(b"\n", b"\r\n")
        (tmp_path / f"gen{generation}.xml").write_bytes(b"\xef\xbb\xbf<?xml version='1.0'?>" + text)
    (tmp_path / "gen10_rt.xml").write_text('<genxml name="RT" gen="9"><import name="x"/></genxml>')
    return tmp_path


def test_a_directory_serves_too(directory):
    assert load(90, directory).instruction(END, "render").layout.name == "MI_BATCH_BUFFER_END"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b"</genxml>", b"", "gen80.xml.* is missing"),
        (b"<field", b"<field <", "not well-formed"),
        (b'start="0"', b'start="99"', "has bits 99 to"),
        (b'"gen75.xml"', b'"gen90.xml"', "gen90.xml.* is missing"),
    ],
)
def test_damaged_definitions_are_refused(directory, old, new, complaint):
    path = directory / "gen80.xml"
    path.write_bytes(path.read_bytes().replace(old, new))

    with pytest.raises(FlightrecError, match=f"{complaint}.*--genxml"):
        load(90, directory)


def test_a_driver_is_searched_once_until_it_changes(tmp_path, monkeypatch):
    driver = tmp_path / "iris_dri.so"
    shutil.copy(other_mesas.driver_of("trixie"), driver)
    first = genxml.named(driver)
    monkeypatch.setattr(genxml, "_extracted", lambda _: b"")

    assert genxml.named(driver) == first
    driver.write_bytes(b"another release")
    with pytest.raises(FlightrecError, match="no whole genxml"):
        genxml.named(driver)


def test_a_relative_cache_home_is_ignored(tmp_path, monkeypatch):
    driver = other_mesas.driver_of("trixie")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")

    genxml.named(driver)

    (cached,) = tmp_path.rglob("genxml-*")
    assert cached.parent == tmp_path / "home/.cache/flightrec"
    assert cached.parent.stat().st_mode & 0o777 == 0o700
