"""The rig itself, with no logger: what the other tests take for granted."""

import re
import subprocess

import pytest

from ..helpers.intel.rig import GENERATIONS, TIMEOUT


def run(command, environment):
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT)


def decoded_by_mesa(rig, generation, *command):
    result = run(command, rig.environment(generation) | {"INTEL_DEBUG": "bat"})
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout + result.stderr


def vertex_counts(decoded):
    """Without the 3 of the first draw, which clears and blits have too, or gen 7's empty draw."""
    counts = map(int, re.findall(r"Vertex Count Per Instance: (\d+)", decoded))
    return [count for count in counts if count > 3]


@pytest.mark.parametrize(
    ("check", "generation"),
    [
        ("handles", 90),
        ("relocations", 75),
        ("relocations", 80),
        ("mapping", 120),
        ("mapping", 125),
        ("interruption", 90),
        ("other-files", 90),
    ],
)
def test_the_fake_behaves_like_i915(rig, check, generation):
    result = run([rig.program("ioctls"), check], rig.environment(generation))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("generation", GENERATIONS)
def test_mesa_submits_each_draw(rig, generation):
    decoded = decoded_by_mesa(rig, generation, rig.program("draws"))
    assert vertex_counts(decoded) == [6, 9, 12, 15, 18, 27]


def test_anv_submits_each_draw(rig):
    """The 8 is anv's own, and copies surface states for the secondary command buffer."""
    assert vertex_counts(decoded_by_mesa(rig, 120, rig.program("vulkan"))) == [21, 8, 24]


@pytest.mark.parametrize(("program", "draws"), [("draws", "2"), ("vulkan", "500")])
def test_many_chains_batch_buffers(rig, program, draws):
    decoded = decoded_by_mesa(rig, 90, rig.program(program), "many", draws)
    after_first_draw = decoded.partition("Vertex Count Per Instance: 1000")[2]
    assert "MI_BATCH_BUFFER_START" in after_first_draw


def test_a_replay_does_not_fall_back_to_software(rig):
    environment = rig.environment(90)
    assert run(rig.glmark2_replay(), environment).returncode == 0
    del environment["LD_PRELOAD"]
    environment["LIBGL_ALWAYS_SOFTWARE"] = "true"  # This machine may have a GPU of its own.
    assert run(rig.glmark2_replay(), environment).returncode != 0
