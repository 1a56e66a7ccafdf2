"""Commands while the daemon is starting. The daemon is real, and is held before it listens."""

import os
import shutil
import subprocess
import sys
from datetime import datetime
from subprocess import PIPE

import pytest

from flightrec import client
from flightrec.store.incidents import Store

from .conftest import SAMPLES
from .helpers.manifests import amend

NOBODY = 65534
SLOW_DAEMON = """
import sys
from flightrec import cli
from flightrec.daemon import main

def choose(*arguments, choose=main.choose):
    print("held", flush=True)
    sys.stdin.readline()
    return choose(*arguments)

main.choose = choose
sys.exit(cli.main(sys.argv[1:]))
"""
# With the test's configuration for the machine's, and as the given user once all is loaded.
COMMAND = """
import functools, os, pathlib, sys
from flightrec import cli, config
from flightrec.report import answers

_, path, uid, *arguments = sys.argv
loaded = config.load(pathlib.Path(path))
config.load = lambda: loaded
cli.build_parser()
cli.support.reading._PRESENT_SECONDS = 0.5
os.setgid(int(uid))
os.setuid(int(uid))
sys.exit(cli.main(arguments))
"""


@pytest.fixture
def starting(tmp_path, socket_path):
    socket_path.parent.chmod(0o755)
    path = tmp_path / "flightrec.toml"
    path.write_text(f'state_dir = "{tmp_path}/state"\nrelease_dumps = false\nbackend = "ebpf"\n')
    options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True}
    clients = []

    def run(*arguments, uid=0):
        command = [sys.executable, "-c", COMMAND, path, str(uid), *arguments]
        clients.append(subprocess.Popen(command, **options))
        return clients[-1]

    command = [sys.executable, "-c", SLOW_DAEMON, "daemon", "--config", path]
    daemon = subprocess.Popen(command, **options)
    daemon.run, daemon.let_go = run, lambda: print(file=daemon.stdin, flush=True)
    try:
        assert daemon.stdout.readline() == "held\n"
        yield daemon
    finally:
        for process in (daemon, *clients):
            process.kill()
            process.communicate()


def test_dump_waits_and_then_has_the_present(starting):
    dump = starting.run("dump")
    assert "Waiting for the daemon" in dump.stderr.readline()

    starting.let_go()

    report, _ = dump.communicate(timeout=120)
    assert (dump.returncode, "\nNow " in report) == (0, True)


@pytest.mark.parametrize("command", ["dump", "list"])
def test_a_user_who_cannot_read_the_store_waits_for_the_daemons_own_answer(starting, command):
    asking = starting.run(command, uid=NOBODY)
    assert "Waiting for the daemon" in asking.stderr.readline()

    starting.let_go()

    assert "may read reports" in asking.stderr.readline()


def test_root_gets_a_stored_hang_however_long_the_start_takes(starting, tmp_path):
    shutil.copytree(SAMPLES / "format-1", tmp_path / "state", dirs_exist_ok=True)
    (hang,) = Store(tmp_path / "state").incidents()
    amend(hang.directory, time=datetime.now().astimezone().isoformat())

    report, _ = starting.run("dump").communicate(timeout=120)
    listing, complaints = starting.run("list").communicate(timeout=120)

    assert report.startswith("flightrec report: GPU hang")
    assert "the present is missing" in report
    assert (hang.id in listing, complaints) == (True, "")


@pytest.mark.parametrize("command", ["status", "mark x", "trigger x", "checkpoint"])
def test_what_cannot_wait_says_that_the_daemon_is_starting(starting, flightrec, command):
    result = flightrec(*command.split())

    assert result.returncode == 1
    assert "the daemon is starting" in result.stderr
    assert "systemctl start" not in result.stderr
    assert flightrec.json("status")["state"] == "starting"


def test_the_wait_ends_if_the_daemon_dies(starting):
    dump = starting.run("dump")
    assert "Waiting for the daemon" in dump.stderr.readline()

    starting.kill()

    assert "the daemon is not running" in dump.stderr.readline()


@pytest.fixture
def unit(tmp_path, socket_path, monkeypatch):
    """Stands in for systemd, which the guests have. Takes shell words for its properties."""
    monkeypatch.setattr(client, "DEFAULT_SOCKET", str(socket_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def describe(properties):
        (tmp_path / "systemctl").write_text(
            f"#!/bin/sh\necho >> {tmp_path}/asked\nasked=$(wc -l < {tmp_path}/asked)\n"
            f"printf '%s\\n' LoadState=loaded ActiveState=inactive Job= NRestarts=0 {properties}\n"
        )
        (tmp_path / "systemctl").chmod(0o755)

    return describe


@pytest.mark.parametrize(
    ("properties", "words"),
    [
        ("", "Start it: sudo systemctl start flightrec"),
        ("Job=7", "being started"),
        ("ActiveState=activating SubState=start", "is starting"),
        ("ActiveState=activating SubState=auto-restart", "is restarting"),
        ("ActiveState=active", "sudo systemctl restart flightrec"),
        ("ActiveState=failed", "It has failed. See journalctl"),
        ("LoadState=masked", "systemctl unmask"),
        ("LoadState=not-found", "flightrec service install"),
    ],
)
def test_the_advice_fits_the_unit(unit, properties, words):
    unit(properties)

    with pytest.raises(client.NoDaemonError, match=words):
        client.status()


def test_nobody_waits_for_a_daemon_that_keeps_failing(unit):
    unit("ActiveState=activating SubState=auto-restart NRestarts=$asked")

    with pytest.raises(client.NoDaemonError, match="fails each time"):
        client.call({"command": "list"})


def test_the_crash_path_does_not_ask_systemd(unit, socket_path, tmp_path):
    unit("ActiveState=activating SubState=auto-restart")
    socket_path.with_name("socket.lock").touch()

    client.trigger_nowait("x")
    for call in (client.mark, client.trigger):
        with pytest.raises(client.NoDaemonError, match="may be restarting"):
            call("x")

    assert not (tmp_path / "asked").exists()
