"""Monitors, from files that stand in for a connector's."""

import trio

from flightrec.collect import monitors
from flightrec.daemon.capture.collectors import Collectors


def read(*reads):
    return trio.run(Collectors(lambda gpu: False).read, reads, 2)


def edid(name=b"U2720Q"):
    block = bytearray(b"\0\xff\xff\xff\xff\xff\xff\0" + bytes.fromhex("10acb541") + bytes(116))
    block[17] = 31
    block[72:90] = b"\0\0\0\xfc\0" + (name + b"\n").ljust(13)
    return bytes(block)


def test_a_connected_monitor_gives_its_model_modes_and_edid(sysfs):
    for name, status in (("card0-DP-1", "connected"), ("card0-DP-2", "disconnected")):
        (connector := sysfs.root / "class/drm" / name).mkdir(parents=True)
        (connector / "status").write_text(f"{status}\n")
        (connector / "modes").write_text("3840x2160\n3840x2160\n640x480\n")
        (connector / "edid").write_bytes(edid())

    evidence = read(*monitors.reads())

    assert evidence.details == [("Monitors", "card0-DP-1: DEL 0x41b5, U2720Q, 2021")]
    assert evidence.sections["card0-DP-1 modes"] == "3840x2160 640x480\n"
    assert bytes.fromhex(evidence.sections["card0-DP-1 EDID"]) == edid()
    assert len(evidence.sections) == 2
