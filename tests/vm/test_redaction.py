"""Identifiers that pass through a real kernel reach no report."""

import pytest

from ..helpers.monitors import GUID, SERIAL_NUMBER, SERIAL_TEXT, edid, pieces
from .test_hangs import exported

HOST = "quiet-heron"


@pytest.mark.kernels("6.12")
def test_planted_identifiers_are_in_no_report(guest):
    logged = ("3c:52:82:1f:9a:e4", "192.168.7.23", "4C5300019", HOST)
    descriptor = SERIAL_TEXT.encode()
    in_hex = (SERIAL_NUMBER, descriptor[:3], descriptor[3:], GUID)
    unrelated = ("usb 1-1: Product: Ottoline", "nfs: server tardis not responding")
    words = ("zebediah", "diary", "Ottoline", "tardis", "Otto99", "ffff888104a3c000")
    planted = (*logged, *words, *(value.hex(" ") for value in in_hex))
    original = guest.run("uname -n").strip()
    try:
        guest.run(f"echo {HOST} > /proc/sys/kernel/hostname")
        guest.fresh_daemon()
        guest.kernel_does(
            "log wlan0: authenticate with {}, SRC={}".format(*logged),
            f"log usb 1-1: SerialNumber: {logged[2]}",
            *(f"log {line}" for line in unrelated),
            "log offending task: java (java --username Otto99)",
            "log RAX: ffff888104a3c000",
            f"say /home/zebediah/diary on {HOST}",
            *(f"aux 50 {piece.hex()}" for piece in pieces(edid()[0])),
            f"aux 30 {GUID.hex()}",
            "aux 202 777781012222",
        )
        guest.run("flightrec trigger 'froze in /home/zebediah/diary'")
        guest.wait_for_capture()
        plain = guest.fetch("flightrec show --no-redact").decode()
        reports = [guest.fetch(f"flightrec {how}") for how in ("show", "show --json", "dump")]
        reports.append(b"".join(exported(guest).values()))
    finally:
        guest.run(f"echo {original} > /proc/sys/kernel/hostname")

    assert [value for value in planted if value not in plain] == []
    assert b"network storage 1" in reports[0]
    assert b'"network storage": 1' in reports[1]
    for report in reports:
        assert [value for value in planted if value.encode() in report] == []
        for kept in (guest.gpu, "77 77 81 01 22 22", "10 ac 34 12 xx xx xx xx"):
            assert kept.encode() in report
