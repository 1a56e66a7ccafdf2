"""Days of logging through bpf/pace.h, compiled for the host."""

import ctypes
import random
import subprocess

import pytest

from flightrec.ebpf import compiler, layout, recipe
from flightrec.units import MIB, SECOND

HARNESS = """
#include <stdbool.h>
#include <stdint.h>
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
typedef int32_t s32;
#include "pace.h"

static struct pace sites[256];
u64 head;
u32 lap;

void exempt(int site) { sites[site].is_free = true; }

/* Sites from `first` on log in turn, that many times. Returns how many messages were rare. */
int say(int first, int count, int rounds, u64 time, u64 period)
{
    int rare = 0;

    for (; rounds--; time += period)
        for (int site = first; site < first + count; site++)
            if (is_rare(&sites[site], time, 32, &head, &lap))
                head += 32, rare++;
    return rare;
}
"""
LAP = recipe.ring_bytes(8 * MIB)[0]
MINUTE, HOUR = 60 * SECOND, 3600 * SECOND
PER_FRAME, MODE_SET, AUX = range(30), range(30, 130), range(130, 131)


class Desktop:
    def __init__(self, library):
        self._library, self.now = library, 20 * SECOND
        ctypes.c_uint32.in_dll(library, "lap").value = LAP
        library.exempt(AUX.start)

    @property
    def rare_bytes(self):
        return ctypes.c_uint64.in_dll(self._library, "head").value

    def say(self, sites, rounds, period):
        times = map(ctypes.c_uint64, (self.now, period))
        self.now += rounds * period
        return self._library.say(sites.start, len(sites), rounds, *times)

    def draw(self, seconds):
        self.say(PER_FRAME, max(int(144 * seconds), 1), SECOND // 144)

    def set_mode(self):
        """Returns whether all of it, and of its link training, was rare."""
        rare = self.say(AUX, 500, SECOND // 250) + self.say(MODE_SET, 3, SECOND // 10)
        return rare == 500 + 3 * len(MODE_SET)


@pytest.fixture
def desktop(tmp_path):
    library = tmp_path / "pace.so"
    command = ["cc", "-O2", "-shared", "-fPIC", f"-I{compiler.SOURCES}", "-xc", "-", "-o", library]
    constants = (f"-D{name}={value}" for name, value in layout.c_constants().items())
    subprocess.run([*command, *constants], input=HARNESS, text=True, check=True)
    return Desktop(ctypes.CDLL(library))


@pytest.mark.parametrize(
    ("seconds", "pause"),
    [
        pytest.param((60, 600), (4 * MINUTE, 30 * MINUTE), id="work and breaks"),
        pytest.param((1, 5), (2 * MINUTE, 5 * MINUTE), id="glances"),
        pytest.param((0, 0), (MINUTE, MINUTE), id="a clock"),
        pytest.param((3600, 7200), (8 * HOUR, 12 * HOUR), id="games and nights"),
    ],
)
def test_a_mode_set_outlives_a_day_of_idling_and_drawing(desktop, seconds, pause):
    generator = random.Random(17)
    assert desktop.set_mode()

    while desktop.now < 24 * HOUR:
        desktop.draw(generator.uniform(*seconds))
        desktop.now += generator.randint(*pause)

    assert desktop.rare_bytes < 0.6 * LAP


def test_a_days_mode_sets_are_all_rare(desktop):
    for _ in range(36):
        assert desktop.set_mode()
        desktop.draw(600)
        desktop.now += 30 * MINUTE


def test_a_site_that_was_routine_is_rare_again_after_a_day_of_silence(desktop):
    desktop.draw(600)
    desktop.now += 12 * HOUR
    assert desktop.say(PER_FRAME, 1, 0) == 0
    desktop.now += 12 * HOUR
    assert desktop.say(PER_FRAME, 1, 0) == len(PER_FRAME)
