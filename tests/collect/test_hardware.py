"""Links, counters and sensors, on a fake sysfs. A file that must not be read is a FIFO."""

import os

import pytest

from flightrec.collect import hardware, system
from flightrec.model.evidence import Subject
from flightrec.report.system import system_rows

from .test_debugfs import put

GPU = "0000:03:00.0"
SENSORS = {"temp1_input": 61000, "temp1_label": "edge", "fan1_input": 900, "power1_average": 35e6}


@pytest.fixture
def card(sysfs):
    device = sysfs.device(f"pci0000:00/0000:00:01.1/{GPU}", "amdgpu", "card0")
    files = {"mem_info_vram_used": 3 << 29, "mem_info_vram_total": 8 << 30, "revision": "0xc1"}
    files |= {"subsystem_vendor": "0x1da2", "subsystem_device": "0xe438", "vbios_version": "113-D4"}
    files |= {f"hwmon/hwmon3/{name}": str(it).removesuffix(".0") for name, it in SENSORS.items()}
    for name, value in files.items():
        put(device / name, value)
    for place, width, errors in ((device, 16, 0), (device.parent, 4, 7)):
        put(place / "power/runtime_status", "active")
        put(place / "aer_dev_correctable", f"RxErr 0\nBadTLP {errors}\nTOTAL_ERR_COR {errors}")
        for which, lanes in (("current", width), ("max", 16)):
            put(place / f"{which}_link_speed", "16.0 GT/s PCIe")
            put(place / f"{which}_link_width", lanes)
    return device


def forbid(device, *patterns):
    for path in [path for pattern in patterns for path in device.glob(pattern)]:
        path.unlink()
        os.mkfifo(path)


def test_a_working_card(card):
    subject = Subject("boot")

    assert hardware.counters(subject).details + hardware.sensors(subject).details == [
        ("VRAM", "card0: 1.5 GiB of 8 GiB in use"),
        (
            "PCIe",
            "card0: 16.0 GT/s x4 (of 16.0 GT/s x16) at the root port; 16.0 GT/s x16 at the GPU; "
            "errors: BadTLP 7 (correctable, 0000:00:01.1)",
        ),
        ("Sensors", "card0, afterwards: fan1 900 rpm, edge 61 °C, power1 35 W"),
    ]
    gpus = dict(system_rows(system.describe(), []))["GPUs"]
    assert gpus.endswith(f"at {GPU}, subsystem 1da2:e438, revision c1, VBIOS 113-D4")


@pytest.mark.parametrize(
    ("status", "unsafe", "why"),
    [("suspended", [], "is asleep"), ("active", [GPU], "may be resetting")],
)
def test_a_card_that_sleeps_or_resets_is_not_touched(card, status, unsafe, why):
    put(card / "power/runtime_status", status)
    forbid(card, "*_link_*", "hwmon/*/*")
    subject = Subject("boot", unsafe_devices=unsafe)

    assert (
        "x4 (of 16.0 GT/s x16) at the root port" in dict(hardware.counters(subject).details)["PCIe"]
    )
    assert hardware.sensors(subject).missing == [f"card0's sensors: the GPU {why}"]


def test_the_sensors_of_a_driver_that_was_not_vetted_are_left_alone(card):
    assert hardware.has_sensors(Subject("boot"))
    (card / "driver").unlink()
    (card / "driver").symlink_to("nouveau")

    assert not hardware.has_sensors(Subject("boot"))


@pytest.mark.parametrize(
    ("place", "driver", "express"),
    [
        ("0000:00:02.0", "i915", ["."]),
        ("0000:00:08.1/0000:05:00.3/usb2/2-1/2-1:1.0", "udl", ["../../..", "../../../.."]),
        ("0000:00:01.1/0000:03:00.0/simple-framebuffer.0", "simple-framebuffer", ["..", "../.."]),
    ],
)
def test_a_gpu_without_a_link_of_its_own_has_no_row(sysfs, place, driver, express):
    device = sysfs.device(f"pci0000:00/{place}", driver, "card0")
    for step in express:
        put(device / step / "current_link_speed", "Unknown")
        put(device / step / "current_link_width", 0)

    assert hardware.counters(Subject("boot")).details == []
    assert not hardware.has_counters(Subject("boot"))
