"""The description of the machine."""

from flightrec.collect import system


def test_a_board_without_dmi_is_named_by_its_device_tree(sysfs):
    (base := sysfs.root / "firmware/devicetree/base").mkdir(parents=True)
    (base / "model").write_bytes(b"Raspberry Pi 5 Model B Rev 1.0\0")

    assert system.describe().machine == "Raspberry Pi 5 Model B Rev 1.0"
