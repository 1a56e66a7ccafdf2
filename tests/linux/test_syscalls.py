"""A 32-bit Python on this 64-bit kernel, as Raspberry Pi OS has it on Arm."""

import pytest

from flightrec.ebpf import layout, tables

from ..helpers.vm import images
from ..helpers.vm.payload import evaluate_in

pytestmark = pytest.mark.slow


def in_32_bits(module, expression):
    root = images.unpacked("python3", "bookworm", "i386")
    return evaluate_in(root, f"flightrec.{module}", expression)


def test_statx_finds_a_device():
    assert in_32_bits("linux.syscalls", "character_device('/dev/null')") == [1, 3]


def test_bpf_makes_a_map():
    link = "os.readlink(f'/proc/self/fd/{create_map(Map.STATE, Shape.shared(8))}')"

    assert in_32_bits("ebpf.loader", link) == "anon_inode:bpf-map"


def test_perf_event_open_makes_an_event():
    software_clock = "os.readlink(f'/proc/self/fd/{perf_event_open(1, pid=0, cpu=-1)}')"

    assert in_32_bits("linux.syscalls", software_clock) == "anon_inode:[perf_event]"


def test_the_maps_are_laid_out_as_the_probes_have_them():
    assert in_32_bits("ebpf.layout", "c_constants()") == layout.c_constants()
    assert in_32_bits("ebpf.tables", "c_constants()") == tables.c_constants()


def test_the_batch_logger_is_refused():
    with pytest.raises(RuntimeError, match=r"is for x86-64, and this system is x86\b(?!-)"):
        in_32_bits("intel.building", "preload_library()")


def test_the_unit_allows_its_system_calls():
    unit = in_32_bits("cli.support.installation", "packaged_file(UNIT)")

    assert "SystemCallArchitectures=native x86" in unit.splitlines()
