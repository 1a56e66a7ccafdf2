import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flightrec.collect import identifiers
from flightrec.model import Entry
from flightrec.model.system import Identifiers, System
from flightrec.redact import Redactor, redacted_batches

from ..helpers import monitors, private_lines
from ..helpers.monitors import GUID, aux, edid, masked, pieces, shown, sideband_reply

UUID = "0e3c1a5e-6f0a-4c58-9c7e-1d2b3a4c5d6e"


def redactor():
    known = Identifiers(users=["alice", "amd", "user", "test", "steam"], serials=["PF2ABCD1"])
    return Redactor(
        [System(host_name="Tiny-Owl.corp.example", identifiers=known), System(host_name="intel")]
    )


def through_timeline(lines):
    entries = [Entry(0, "ring", line, 1) for line in lines]
    return [entry.text for batch in redacted_batches(entries, Redactor()) for entry in batch]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("TINY-OWL, tiny-owl.corp.example", "<host-1>, <host-1>"),
        ("Hostname set to <intel>.", "Hostname set to <<host-1>>."),
        ("Alice ran alice_backup", "<user-1> ran <user-1>_backup"),
        ('acct="steam" for user steam', 'acct="<user-1>" for user <user-1>'),
        ("bob@elsewhere bob@mail.example", "<user-1>@<host-1> <email-1>"),
        ("/var/home/bob/Tax Files/a.pdf failed", "/var/home/<user-1>/<path-1> failed"),
        ("'/run/media/bob/my disk' gone", "'/run/media/<user-1>/<path-1>' gone"),
        ("/home/amd/mesa/libEGL.so.1", "/home/<user-1>/<path-1>/libEGL.so.1"),
        ("AA:bb:cc:00:11:22 aa-bb-cc-00-11-22 aabb.cc00.1122", "<mac-1> <mac-1> <mac-1>"),
        ("wlxaabbcc001122 mac:aa:bb:cc:00:11:22", "wlx<mac-1> mac:<mac-1>"),
        ("MAC=aa:bb:cc:00:11:22:aa:bb:cc:00:11:23:08:00", "MAC=<mac-1>:<mac-2>:08:00"),
        ("SRC=1.2.3.4 then 10.0.0.2, 203.0.113.9.", "SRC=<ip-1> then <ip-2>, <ip-3>."),
        ("[2001:db8::1]:22 2001:0db8:0:0:0:0:0:1: up", "[<ip-1>]:22 <ip-1>: up"),
        (f"UUID={UUID} GPU-{UUID} {UUID.replace('-', '')}", "UUID=<uuid-1> GPU-<uuid-1> <uuid-1>"),
        ("by\\x2duuid-" + UUID.replace("-", "\\x2d"), "by\\x2duuid-<uuid-1>"),
        ("UUID=1A2B-3C4D PARTUUID=6c586e13-02", "UUID=<uuid-1> PARTUUID=<uuid-2>"),
        ("SerialNumber: 4C53 01", "SerialNumber: <serial-1>"),
        (
            "serial number: 43981, serial_number = ABCD1,",
            "serial number: <serial-1>, serial_number = <serial-2>,",
        ),
        ("unique_id: 9f3a6c1e55d2b807 on pf2abcd1", "unique_id: <serial-2> on <serial-1>"),
        ("connect to SSID 'Owl Nest'", "connect to SSID '<ssid-1>'"),
        (
            "raw product id: 06 af a5 2e d7 c3 b5 a9 1c",
            "raw product id: 06 af a5 2e xx xx xx xx 1c",
        ),
        (f"port=3 addr=00030 len=16: {GUID.hex(' ')}", "port=3 addr=00030 len=16: <uuid-1>"),
        (aux(0x30, GUID, "A"), "A: 0x00030 AUX -> (ret= 16) <uuid-1>"),
    ],
)
def test_hides_identifiers_with_one_placeholder_each(line, expected):
    assert redactor()(line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "amdgpu 0000:2d:00.0: [drm] firmware 1.2.3.4, intel",
        "*ERROR* 6.3.0.2: hangcheck, driver version 31.0.101.45, 5.15.167.4-microsoft",
        "amd: ring test failed, user fence, steam pid 4",
        aux(0x202, bytes.fromhex("777781012222")),
        aux(0x30, bytes(16)),
        "00:11:22:33:44:55:66:77",
        "usb usb1: SerialNumber: 0000:00:14.0",
        "Mfr=1, Product=2, SerialNumber=3",
        "f991d000.serial: ttyMSM0, Serial: 8250/16550 driver",
        "1920x1080@60 gpu@fd00000 user@1000.service drivers/media/usb/uvc.c dc::add",
        "RAX: 0000000104a3c000 at 12:34:56.789",
    ],
)
def test_leaves_technical_values_whole(line):
    assert redactor()(line) == line


@settings(max_examples=60)
@given(st.ip_addresses(network="2000::/3"), st.uuids(version=4), st.binary(min_size=5, max_size=5))
def test_every_spelling_of_a_value_is_one_value(address, uuid, mac):
    mac = b"\2" + mac
    line = f"{address} {address.exploded} {uuid} {uuid.hex.upper()} {mac.hex(':')} enx{mac.hex()}"

    assert Redactor()(line) == "<ip-1> <ip-1> <uuid-1> <uuid-1> <mac-1> enx<mac-1>"


@settings(max_examples=60)
@given(st.integers(0, 3), st.integers(1, 16), st.text("ABCXYZ0189", min_size=1, max_size=13))
def test_an_edid_in_pieces_among_other_ports_loses_only_its_serials(slot, size, text):
    data, hidden = edid(slot, text=text)
    lines = []
    for piece in pieces(data, size):
        lines += aux(0x50, piece), aux(0x50, piece, "AUX C"), aux(0x202, b"\x77\x77")

    redacted = through_timeline(lines)

    assert redacted[2::3] == lines[2::3]
    for port in (0, 1):
        assert shown(redacted[port::3])[16:] == masked(data, hidden)[16:]
        assert shown(redacted[port::3])[12:16] == ["xx"] * 4


@pytest.mark.parametrize("slot", range(4))
@pytest.mark.parametrize("first", [0, 0x50])
def test_an_edid_from_rising_addresses_or_in_rows(slot, first):
    data, hidden = edid(slot)
    rows = pieces(data)
    lines = [aux(first + 16 * n, row) for n, row in enumerate(rows)]

    assert shown(through_timeline(lines)) == masked(data, hidden)
    assert Redactor()("\n".join(row.hex(" ") for row in rows)).split() == masked(data, hidden)


@settings(max_examples=60)
@given(st.integers(0, 3), st.integers(0, 11))
def test_an_edid_behind_a_dock_is_safe_wherever_the_ring_begins(slot, lost):
    data, hidden = edid(slot)
    lines = sideband_reply(b"\x22\x01\x80" + data)

    words = shown(lines[:lost]) + shown(through_timeline(lines[lost:]))

    body = [word for chunk in pieces(words, 48) for word in chunk[3:-1]][3:]
    gone = sum(n % 48 in range(3, 47) for n in range(16 * lost)) - 3
    assert all(body[at] == "xx" for at in hidden if at >= gone)
    assert lost or body == masked(data, hidden)


def test_guids_in_a_link_address_reply():
    message = b"\1" + GUID + b"\2\x90\xc0\x31\x40\x12" + GUID + b"\x11"

    words = shown(through_timeline(sideband_reply(message)))

    assert words[3:] == [*masked(message, {*range(1, 17), *range(23, 39)}), "xx"]


def test_a_serial_from_an_edid_is_hidden_as_text_too():
    redact = Redactor()
    redact.learn(["\n".join(row.hex(" ") for row in pieces(edid()[0]))])

    assert redact(f"output ACME {monitors.SERIAL_TEXT}") == "output ACME <serial-1>"


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "a@",
        "00 ",
        "0:",
        "/home/a",
        "'/home/a/",
        "ssid=",
        "serial ",
        "a-",
        "\\",
        "a@b ",
        "cert '",
        "/home/a/b c ",
    ],
)
def test_a_long_hostile_line_takes_little_time(unit):
    start = time.process_time()
    redactor()(f"@ /home/x (uid= by-id/ {unit * (30_000 // len(unit))}00")

    assert time.process_time() - start < 1.5


def test_what_the_machine_knows(sysfs, tmp_path, monkeypatch):
    monkeypatch.setattr(identifiers, "ROOT", tmp_path)
    for name, text in {
        "etc/passwd": "gdm:x:120:1::/:/bin/sh\nbad\nzed:x:1000:1:Zed Quill,,:/srv/zed:/bin/sh\n",
        "run/systemd/users/70001": "NAME=remote7\n",
        "sys/class/dmi/id/board_serial": "L1HF0AB12CD\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    redact = Redactor([System(identifiers=identifiers.known())])

    assert (
        redact("gdm /srv/zed/notes Zed Quill, remote7 L1HF0AB12CD")
        == "gdm /srv/<user-1>/<path-1> <user-2>, <user-3> <serial-1>"
    )


@pytest.mark.parametrize(("line", "expected"), private_lines.BY_FORM)
def test_hides_by_form_alone(line, expected):
    assert Redactor()(line) == expected
    assert through_timeline([line]) == [expected]


@pytest.mark.parametrize(("line", "expected"), private_lines.BY_VALUE)
def test_hides_a_known_value_in_any_spelling(line, expected):
    assert Redactor()(line) == line
    assert Redactor([private_lines.MACHINE])(line) == expected


@pytest.mark.parametrize("line", private_lines.EVIDENCE)
def test_evidence_stays(line):
    redact = Redactor([private_lines.MACHINE])
    redact.learn([line])
    entries = [Entry(0, "kernel", line)]

    assert redact(line) == line
    assert list(redacted_batches(entries, redact)) == [entries]


@pytest.mark.parametrize(("line", "subsystem", "word"), private_lines.UNRELATED)
def test_an_unrelated_line_is_left_out_of_a_log_and_hidden_elsewhere(line, subsystem, word):
    entries, left_out = [Entry(0, source, line) for source in ("kernel", "ring")], Counter()

    ((kept,),) = redacted_batches(entries, Redactor(), left_out)

    assert left_out == {subsystem: 1}
    assert kept.source == "ring"
    assert word not in kept.text


def test_an_edid_in_xorgs_rows_loses_only_its_serials():
    data, hidden = edid()
    lines = [f"(II) modeset(0): \t{row.hex()}" for row in pieces(data)]

    rows = [line.partition("\t")[2] for line in through_timeline(lines)]

    assert " ".join(rows).split() == masked(data, hidden)


def test_a_name_from_one_line_is_hidden_in_others_unless_it_is_a_monitors():
    redact = Redactor()
    lines = ["usb 1-1: Product: Otto Pad", "usb 1-2: Product: ACME 27Q", "nfs: server tardis OK"]
    redact.learn(lines, models=["card0-DP-1: DEL 0x1234, ACME 27Q, 2022"])

    assert redact("Otto_Pad, tardis, ACME 27Q") == "<device-1>, <host-1>, ACME 27Q"


def test_the_devices_and_servers_that_the_machine_knows(sysfs, tmp_path, monkeypatch):
    monkeypatch.setattr(identifiers, "ROOT", tmp_path)
    for name, text in {
        "proc/self/mounts": "otto@tardis:/x /net/pay fuse.sshfs rw 0 0\nfiles:/ /n nfs4 rw 0 0\n",
        "etc/fstab": "//gallifrey/a /srv/a cifs noauto\n/dev/sda1 /data ext4 defaults\n",
        "etc/resolv.conf": "search acme.example\n",
        "etc/NetworkManager/system-connections/Owl Nest.nmconnection": "",
        "var/lib/bluetooth/A/B/info": "[General]\nName=Ottophone\n",
        "run/udev/data/c189:3": "E:ID_VENDOR_ID=05ac\nE:ID_SERIAL_SHORT=38141FDJH\n",
        "sys/class/input/input1/name": "Otto Pad\n",
        "sys/class/input/input1/id/bustype": "0005\n",
        "sys/class/input/input2/name": "Asus WMI hotkeys\n",
        "sys/class/input/input2/id/bustype": "0019\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    redact = Redactor([System(identifiers=identifiers.known())])

    assert redact("gallifrey tardis /net/pay/roll") == "<host-1> <host-2> /net/pay/<path-1>"
    assert redact("acme.example Owl Nest 38141FDJH") == "<host-3> <ssid-1> <serial-1>"
    assert redact("Ottophone, Otto Pad") == "<device-1>, <device-2>"
    assert redact("files /data/a Asus WMI hotkeys") == "files /data/a Asus WMI hotkeys"
