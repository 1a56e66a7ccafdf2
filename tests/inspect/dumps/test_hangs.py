"""What `inspect` makes of real batches in synthetic dumps. No GPU hung on any of them."""

import copy
import json
import re
import struct
import subprocess

import pytest

from flightrec.intel.memory import ADDRESS_MASK

from ...helpers.devcoredumps import xe_dump
from ...helpers.intel import synthetic
from ...helpers.intel.logged import log, setting, size_of, value
from ...helpers.intel.opcodes import iga_opcodes
from ...helpers.intel.rig import SOURCES

MODERN = [name for name, container in synthetic.CONTAINERS.items() if container.has_user_buffers]


class Scene:
    """The `draws` program, batched as it is without the logger."""

    def __init__(self, rig, generation, path):
        run = log(rig, generation, path, rig.program("draws"), method="scan")
        self.environment, self._submissions = run.environment, synthetic.submissions(path)
        self.commands = run.commands()
        # Clears and blits have three vertices too, and the real draw is the second of those.
        self.work = {size_of(c): c for c in self.commands if "state" in c}

    def submission(self, command):
        return copy.deepcopy(self._submissions[command["batch"]["number"] - 1])

    def after(self, command):
        return self.commands[self.commands.index(command) + 1]


@pytest.fixture(scope="session")
def scenes(rig, tmp_path_factory):
    made = {}

    def scene(generation):
        if generation not in made:
            made[generation] = Scene(rig, generation, tmp_path_factory.mktemp("scene") / "log")
        return made[generation]

    return scene


@pytest.fixture
def inspect(flightrec, rig, tmp_path):
    def run(dump, *flags):
        (path := tmp_path / "dump").write_bytes(dump)
        result = flightrec("inspect", path, *flags, env=rig.environment(90) | {"LD_PRELOAD": ""})
        assert result.returncode == 0, result.stderr
        if "--json" not in flags:
            return result.stdout
        (incident,) = json.loads(result.stdout)["incidents"]
        return incident["dump"] | {"incident": incident}

    return run


def at(command):
    return {"acthd": command["address"], "ipehr": command["dwords"][0]}


def fragment_shader(draw):
    return next(s for s in draw["state"]["shaders"] if "fragment" in s["stage"])


def clear_eot(submission, shader, generation):
    start = submission.buffer_at(shader["address"])
    last = (shader["address"] - start & ADDRESS_MASK) + shader["bytes"] - 16
    byte, bit = divmod(34 if generation >= 120 else 127, 8)
    assert submission.buffers[start][last + byte] >> bit & 1
    submission.buffers[start][last + byte] ^= 1 << bit


@pytest.mark.parametrize("container", synthetic.CONTAINERS)
def test_the_current_command_is_marked_in_every_container(scenes, inspect, container):
    scene = scenes(90)
    draw = scene.work[6]
    # The streamer has read on, past the command that it is executing.
    registers = at(draw) | {"acthd": scene.after(draw)["address"]}

    dump = inspect(synthetic.error_state(scene.submission(draw), container, **registers), "--json")

    (hang,) = dump["hangs"]
    assert (dump["partial"], dump["generation"], hang["place"]) == (False, "9", "batch")
    (current,) = [command for command in hang["commands"] if command["current"]]
    assert (current["address"], current["fields"]) == (draw["address"], draw["fields"])
    index = scene.commands.index(draw)
    assert [c["address"] for c in hang["commands"][:12]] == [
        c["address"] for c in scene.commands[index - 10 : index + 2]
    ]
    assert size_of(hang["draw"]) == 6
    if container in MODERN:
        assert dump["incident"]["process"] == "draws"
        assert hang["state"]["shaders"] == draw["state"]["shaders"]
        assert hang["state"]["indirect"] == draw["state"]["indirect"]
    else:
        assert "was not recorded" in str(hang["state"]["missing"])


@pytest.mark.parametrize("generation", [80, 90, 110, 120, 125])
def test_a_shader_that_cannot_end_is_found_and_disassembled(scenes, inspect, generation):
    scene = scenes(generation)
    draw, shader = scene.work[6], fragment_shader(scene.work[6])
    submission = scene.submission(draw)
    clear_eot(submission, shader, generation)
    state = synthetic.error_state(submission, "7.3-zlib", **at(scene.after(draw)))

    text, dump = inspect(state), inspect(state, "--json")

    name = f"the {shader['stage']} shader at {shader['address']:#x}"
    assert f"Shader     {name} has no end of thread" in text
    assert text.count("<-- current") == 1
    (found,) = [s for s in dump["hangs"][0]["state"]["shaders"] if not s["whole"]]
    assert (found["address"], found["bytes"]) == (shader["address"], shader["bytes"])
    assert iga_opcodes(found["lines"]) == iga_opcodes(shader["lines"])
    assert "EOT" not in str(found["lines"])
    assert found["lines"][1] in text
    purposes = {purpose for buffer in dump["buffers"] for purpose in buffer["purposes"]}
    assert purposes >= {"shaders", "binding tables", "surface state", "dynamic state"}
    assert dump["mesa"].startswith("Iris ")
    assert f"names the driver: {dump['mesa']}" in purposes


def test_the_draw_at_fault_can_be_an_earlier_one(scenes, inspect):
    scene = scenes(90)
    later = scene.work[6]
    first = [c for c in scene.commands if "state" in c][1]
    submission = scene.submission(later)
    clear_eot(submission, fragment_shader(first), 90)

    (hang,) = inspect(synthetic.error_state(submission, "6.1-zlib", **at(later)), "--json")["hangs"]

    assert hang["draw"]["address"] == first["address"] != later["address"]
    assert "Later draws had been issued" in str(hang["notes"])


def test_state_from_an_earlier_batch_is_said_to_be_missing(scenes, inspect):
    scene = scenes(90)
    draw = scene.work[9]
    submission = scene.submission(draw)
    # With nothing after this draw, no pointer leads to the shaders.
    start = submission.buffer_at(submission.batch_address)
    end = (scene.after(draw)["address"] - start) & ADDRESS_MASK
    submission.buffers[start][end : end + 4] = bytes.fromhex("00000005")
    state = synthetic.error_state(submission, "6.12-zlib", **at(draw))

    text, dump = inspect(state), inspect(state, "--json")

    assert "state came from an earlier batch" in text
    assert "missing: any fragment shader: no 3DSTATE_PS was seen" in text
    assert dump["hangs"][0]["state"]["shaders"] == []
    assert ["shaders, by its contents"] in [buffer["purposes"] for buffer in dump["buffers"]]


@pytest.mark.parametrize("generation", [90, 120])
def test_the_bases_that_iris_never_moves_are_assumed(scenes, inspect, generation):
    scene = scenes(generation)
    draw = scene.work[18]
    submission = scene.submission(draw)

    (hang,) = inspect(synthetic.error_state(submission, "6.12-guc", **at(draw)), "--json")["hangs"]

    assert "taken to be those that iris always uses" in str(hang["notes"])
    assert hang["state"]["shaders"] == draw["state"]["shaders"]


def test_an_application_labels_its_buffers_and_all_can_be_extracted(scenes, inspect, tmp_path):
    source = """#include <stdio.h>
        #include <flightrec_intel.h>
        struct flightrec_label label = { FLIGHTREC_LABEL_MAGIC, 1, 64, "lights \\033[2J" };
        int main(void) { return !fwrite(&label, sizeof(label), 1, stdout); }"""
    compiler = ["gcc", "-Wall", "-Werror", f"-I{SOURCES.parents[3]}/include", "-xc", "-"]
    subprocess.run([*compiler, "-o", tmp_path / "label"], input=source.encode(), check=True)
    label = subprocess.check_output([tmp_path / "label"])
    scene = scenes(90)
    submission = scene.submission(scene.work[6])
    submission.buffers[0x500000] = bytearray((b"x" * 256 + label).ljust(8192, b"\0"))
    submission.buffers[0x600000] = bytearray(b"x" * 4096)
    state = synthetic.error_state(submission, "7.3-plain")

    text = inspect(state)
    buffers = inspect(state, "--json", "--extract", tmp_path / "out")["buffers"]

    assert r'labelled "lights \x1b[2J" at +0x180' in text
    assert text.count("unknown: nothing in the batch leads to it") == 1
    (labelled,) = [buffer for buffer in buffers if buffer["labels"]]
    assert labelled["labels"] == [{"offset": 384, "size": 64, "text": "lights \x1b[2J"}]
    files = {int(p.stem.split("-")[-1], 16): p.read_bytes() for p in (tmp_path / "out").iterdir()}
    assert len(list((tmp_path / "out").iterdir())) == len(buffers)
    captured = submission.buffers.keys() - submission.uncaptured
    files = {address & ADDRESS_MASK: data for address, data in files.items()}
    assert all(files[address & ADDRESS_MASK] == submission.buffers[address] for address in captured)


def test_busy_units_are_named(scenes, inspect):
    submission = scenes(90).submission(scenes(90).work[6])

    text = inspect(synthetic.error_state(submission, "6.1-zlib", instdone=0xFFDFFFFB))

    assert "Busy       INSTDONE: VS, CS\n" in text


def test_an_engine_that_has_gone_astray(scenes, inspect):
    submission = scenes(90).submission(scenes(90).work[6])

    text = inspect(synthetic.error_state(submission, "6.1-zlib", acthd=0xDEAD0000F000, ipehr=0))

    assert "The engine was at 0xdead0000f000, among no commands that the dump holds." in text
    assert "<-- current" not in text


@pytest.mark.parametrize(
    ("pci_id", "start"), [(0x2A42, 0x18800180), (0x0046, 0x18800180), (0x0126, 0x18800100)]
)
def test_the_kernels_commands_in_an_old_ring_agree_with_intel_error_decode(
    inspect, tmp_path, pci_id, start
):
    flush = 0x02000000
    ring = struct.pack("<9I", 0, start, 0x10000, flush, 0, 0x10800001, 0x80, 7, 0x01000000)
    batch = synthetic.Submission(pci_id, "render", 0x10000, {0x10000: b"\0\0\0\5"}, ring=ring)
    state = synthetic.error_state(batch, "3.8-hex", acthd=0x09400010, ipehr=flush)

    (hang,) = inspect(state, "--json")["hangs"]

    listing = subprocess.check_output(["intel_error_decode", tmp_path / "dump"], text=True)
    theirs = {int(a, 16): n for a, n in re.findall(r"(?m)^(0x\w+): .*: (MI_\w+)", listing)}
    assert [c["name"] for c in hang["commands"]] == [theirs[c["address"]] for c in hang["commands"]]
    assert (hang["place"], len(hang["commands"])) == ("ring", 6)
    assert [c["name"] for c in hang["commands"] if c["current"]] == ["MI_FLUSH"]


@pytest.mark.parametrize("version", ["6.12", "7.3"])
def test_xe(scenes, inspect, version):
    scene = scenes(120)
    draw = scene.work[6]
    submission = scene.submission(draw)
    clear_eot(submission, fragment_shader(draw), 120)
    buffers = {address & ADDRESS_MASK: bytes(data) for address, data in submission.buffers.items()}
    batch = submission.batch_address & ADDRESS_MASK

    dump = inspect(xe_dump(version, submission.pci_id, buffers, batch, **at(draw)), "--json")

    (hang,) = dump["hangs"]
    assert [value(c, "Vertex Count Per Instance") for c in hang["commands"] if c["current"]] == [6]
    assert setting(hang, "3DSTATE_RASTER")["labels"]["Cull Mode"] == "BACK"
    assert [s["address"] for s in hang["state"]["shaders"] if not s["whole"]] == [
        fragment_shader(draw)["address"]
    ]
    assert ["commands"] in [buffer["purposes"] for buffer in dump["buffers"]]
