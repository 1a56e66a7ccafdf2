"""Signals in uevents and crash dumps."""

import pytest

from flightrec.detect import uevents
from flightrec.model.signals import Weight

AMD, INTEL = "0000:2d:00.0", "0000:00:02.0"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"WEDGED": "none", "PID": "5", "TASK": "a"}, (Weight.REACTION, "recovered", "a", 5)),
        ({"WEDGED": "rebind"}, (Weight.REACTION, "wedged (recovery: rebind)", None, None)),
        ({"RESET": "1"}, (Weight.REACTION, "chip reset begun", None, None)),
        ({"ERROR": "0"}, (Weight.FOLLOW_UP, "recovered by chip reset", None, None)),
        ({"HOTPLUG": "1"}, None),
    ],
)
def test_drm_uevents(sysfs, variables, expected):
    sysfs.device(INTEL, "i915", card="card1")
    event = {"SUBSYSTEM": "drm", "ACTION": "change", "DEVPATH": f"/devices/{INTEL}/drm/card1"}

    signal = uevents.signal_in(event | variables, 0)

    assert (
        signal
        and (signal.weight, signal.outcome and signal.outcome.text, signal.process, signal.pid)
    ) == expected
    assert not signal or (signal.driver, signal.device) == ("i915", INTEL)


@pytest.mark.parametrize(
    ("driver", "attributes", "reported_as"),
    [
        ("xe", {"card": "card0"}, "xe"),
        ("adreno", {}, "msm"),
        ("amdgpu", {"class": "0x038000"}, "amdgpu"),
        ("iwlwifi", {"class": "0x028000"}, None),
    ],
)
def test_only_a_gpus_devcoredump_is_a_signal(sysfs, driver, attributes, reported_as):
    sysfs.devcoredump("devcd1", sysfs.device("the-device", driver, **attributes))
    event = {"SUBSYSTEM": "devcoredump", "ACTION": "add", "DEVPATH": "/devices/virtual/x/devcd1"}

    signal = uevents.signal_in(event, 0)

    assert (signal and signal.driver) == reported_as
