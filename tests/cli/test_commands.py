"""The commands, against a real daemon on this machine."""

import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from flightrec import client
from flightrec.cli import build_parser
from flightrec.cli.support import manual
from flightrec.daemon.control import server
from flightrec.report.answers import answer
from flightrec.report.query import Query
from flightrec.store.incidents import Store

from ..conftest import FLIGHTREC, SAMPLES, until
from ..helpers.reports import entries, texts


def assert_one_clear_message(result, cause, remedy):
    assert (result.returncode, result.stdout) == (1, "")
    first, second = result.stderr.splitlines()
    assert cause in first
    assert remedy in second


@pytest.mark.parametrize("command", ["status", "mark x", "trigger x", "mask", "mask kms"])
def test_without_a_daemon(flightrec, command):
    assert_one_clear_message(
        flightrec(*command.split()), "not running", "systemctl start flightrec"
    )


@pytest.mark.parametrize(
    ("command", "cause", "remedy"),
    [
        ("mask kms,atomc", "'atomc' is not a mask", "atomic"),
        ("mask kms --for ever", "'ever' is not a duration", "10m"),
        ("mask --for 1m", "needs a mask", "flightrec mask all"),
        ("daemon --mask 0x1000", "not a mask", "0x3ff"),
        ("daemon --size 1", "1 bytes", "8M"),
        ("daemon --config /nowhere.toml", "/nowhere.toml", "Check the path"),
        ("list --state-dir /nowhere", "/nowhere is not a store", "incidents"),
        ("mark " + "x" * 2000, "2,000 characters", "1,024"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input(flightrec, command, cause, remedy):
    assert_one_clear_message(flightrec(*command.split()), cause, remedy)


def test_client_commands_import_nothing_heavy():
    code = "import sys, flightrec.cli, flightrec.report.status\n"
    code += "flightrec.cli.build_parser(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "flightrec.client" in imported
    assert not {"trio", "pyroute2", "ctypes", "dataclasses", "tomllib"} & set(imported)


def test_status_exits_by_state_and_dump_repeats_its_problems(daemon, flightrec):
    result, status = flightrec("status"), flightrec.json("status")
    report = flightrec("dump").stdout

    assert result.returncode == {"recording": 0, "degraded": 3}[status["state"]]
    assert bool(status["problems"]) == (status["state"] == "degraded")
    for problem in status["problems"]:
        assert problem["remedy"] in result.stdout
        assert problem["remedy"] in report


def test_an_incident_from_trigger_to_removal(daemon, flightrec, tmp_path):
    flightrec("mark", "opened", "the menu")
    incident_id = flightrec("trigger", "it froze").stdout.strip()
    flightrec("mark", "afterwards")

    (listed,) = flightrec.json("list")["incidents"]
    assert list(listed)[:8] == [
        "id",
        "time",
        "kind",
        "driver",
        "device",
        "process",
        "pid",
        "signature",
    ]
    assert (listed["id"], listed["kind"], listed["driver"]) == (incident_id, "requested", None)
    until(lambda: flightrec.json("show")["incident"]["complete"])
    for command in ("show", "dump"):
        report = flightrec.json(command)
        assert texts(report, "mark") == ["opened the menu", "afterwards"]
        assert texts(report, "trigger") == ["it froze"]
    assert flightrec("dump", "--boot", "0").stdout.startswith("flightrec report: requested report")
    assert_one_clear_message(flightrec("dump", "--boot", "-1"), "no boot -1", "0 earlier boots")

    archive = tmp_path / "bug.tar.gz"
    assert flightrec("export", "-o", archive).returncode == 0
    assert_one_clear_message(flightrec("export", "nonsense", "-o", archive), "no incident", "list")
    with tarfile.open(archive) as tar:
        names = [os.path.basename(name) for name in tar.getnames()]
        assert names[:3] == ["report.txt", "report.json", "NOTES.txt"]

    assert flightrec("rm", incident_id).returncode == 0
    assert flightrec.json("list") == {"incidents": []}
    assert_one_clear_message(flightrec("show"), "no incident", "flightrec dump")


def test_after_a_reboot_dump_leads_with_the_hang(daemon, flightrec):
    shutil.copytree(SAMPLES / "format-1", daemon.state_dir, dirs_exist_ok=True)
    (path,) = daemon.state_dir.glob("incidents/*/manifest.json")
    yesterday = datetime.now().astimezone() - timedelta(days=1)
    manifest = json.loads(path.read_text()) | {"time": yesterday.isoformat()}
    path.write_text(json.dumps(manifest))
    (daemon.state_dir / "boots.json").write_text(json.dumps([manifest["boot_id"]]))
    client.trigger("something less severe")

    text, report = flightrec("dump").stdout, flightrec.json("dump")

    assert text.startswith("flightrec report: GPU hang")
    assert f"{path.parent.name}, 24 h ago" in text
    assert "1 other incident" in text
    earlier, current = ({"boots": [boot]} for boot in report["boots"])
    assert [boot["current"] for boot in report["boots"]] == [False, True]
    assert (texts(earlier, "mark"), texts(earlier, "trigger")) == (["opened the menu"], [])
    assert texts(current, "trigger") == ["something less severe"]
    assert flightrec.json("dump", "--boot", "-1")["boots"] == report["boots"][:1]
    assert flightrec.json("dump", "--boot", "0")["incident"]["kind"] == "requested"


def test_since_leaves_out_what_is_older(daemon, flightrec):
    client.mark("old")
    until(lambda: "old" not in texts(flightrec.json("dump", "--since", "0.5s")))
    client.mark("new")

    assert texts(flightrec.json("dump", "--since", "1h"), "mark") == ["old", "new"]


def test_since_counts_from_the_request_however_late_the_answer():
    store = Store(SAMPLES / "format-1")
    incident = store.incidents()[0]
    just_after = int((incident.manifest.time.timestamp() + 1) * 1e9)

    def landmarks(**when):
        query, out = Query("dump", incident.id, json=True, since=2, **when), io.BytesIO()
        answer(query, store, None, out)
        return entries(json.loads(out.getvalue()), "incident")

    assert len(landmarks(asked_at=just_after)) == 1
    assert landmarks(asked_at=just_after + 2 * 10**9) == []


def test_text_stays_text(daemon, flightrec):
    forgery = "x\n[    1.000000] kernel        err forged\r\x1b[2J\u2028\u202e\udcff"
    flightrec("trigger", forgery)

    for command in ("dump", "show", "list"):
        lines = flightrec(command).stdout.split("\n")
        assert all(line.replace("\t", "").isprintable() for line in lines)
        assert not any(line.startswith("[    1.000000] kernel        err forged") for line in lines)
    (entry,) = entries(flightrec.json("dump"), "trigger")
    assert entry["text"] == forgery


def test_a_reader_that_leaves_early_is_no_error(daemon, flightrec):
    for _ in range(200):
        client.mark("x" * 1000)

    pipeline = ["bash", "-o", "pipefail", "-c", '"$@" dump | head -1', "-", *FLIGHTREC]
    for _ in range(6):
        result = subprocess.run(pipeline, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout.startswith("flightrec report")


def test_a_full_disk_under_the_output_is_an_error(daemon):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [*FLIGHTREC, "dump"], stdout=full, stderr=subprocess.PIPE, text=True
        )

    assert result.returncode == 1
    assert "No space left" in result.stderr.splitlines()[0]
    assert len(result.stderr.splitlines()) == 2


def test_a_second_daemon_is_refused(daemon, flightrec):
    result = flightrec("daemon", "--state-dir", daemon.state_dir)

    assert_one_clear_message(result, "another daemon", "Stop it first")
    assert client.status()["version"]


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"",
        b"\xff\xfe\n",
        b"[]\n",
        b"[" * 10000 + b"\n",
        b"x" * server.MAX_REQUEST_BYTES,
        b'{"command": "explode"}\n',
        b'{"command": ["mark"]}\n',
        b'{"command": "mark", "text": 5}\n',
        b'{"command": "dump", "boot": "x"}\n',
        b'{"command": "rm", "id": "../.."}\n',
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_request_is_refused(daemon, socket_path, request_bytes):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(socket_path))
        connection.sendall(request_bytes)
        connection.shutdown(socket.SHUT_WR)
        reply = json.loads(connection.recv(4096))

    assert set(reply["error"]) == {"cause", "remedy"}
    assert client.status()["version"]


def test_the_daemon_loads_only_what_it_needs_of_pyroute2(daemon):
    until(client.status)

    # pyroute2's database of interfaces brings SQLite.
    assert "sqlite" not in Path(f"/proc/{daemon.pid}/maps").read_text()


def test_help_lists_every_command_once_and_the_everyday_ones_first(flightrec):
    text = flightrec("--help").stdout

    listed = re.findall(r"^  ([a-z]+) +[A-Z]", text, re.MULTILINE)
    assert sorted(listed) == sorted(manual.commands_of(build_parser()))
    assert "after a freeze:\n  dump " in text
    assert text.index("after a freeze:") < text.index("to set it up:\n  service ")
