"""Who is told of an incident: the administrator's command, and a desktop on a real session bus."""

import shutil
import subprocess
import sys
from datetime import datetime

import pytest
import trio

from flightrec import client, config
from flightrec.daemon.capture import announcer
from flightrec.daemon.capture.announcer import Announcer
from flightrec.errors import FlightrecError
from flightrec.model.incident import Kind, Manifest
from flightrec.store.incidents import Incident, Store

from ...conftest import SAMPLES, until
from ...helpers.manifests import amend

HOSTILE = "$(id)\n\x1b<b>"


def test_the_command_gets_the_details_as_text_in_its_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(announcer, "JOURNAL_SOCKET", str(tmp_path / "no-journal"))
    manifest = Manifest(kind=Kind.HANG, signature="i915/hang/x", process=HOSTILE)

    async def announce():
        async with trio.open_nursery() as nursery:
            command = ["/bin/sh", "-c", 'env > "$FLIGHTREC_DIRECTORY/told"']
            Announcer(command, None, nursery).announce(Incident(tmp_path, manifest))

    trio.run(announce)

    told = set((tmp_path / "told").read_text().splitlines())
    assert told >= {f"FLIGHTREC_ID={tmp_path.name}", "FLIGHTREC_KIND=hang", "FLIGHTREC_PID="}
    assert "FLIGHTREC_PROCESS=$(id)\\n\\x1b<b>" in told


@pytest.mark.parametrize(
    ("value", "mode", "expected"),
    [
        ('["/bin/echo", "a b"]', 0o644, ("/bin/echo", "a b")),
        ("\"/bin/echo 'a b'\"", 0o600, ("/bin/echo", "a b")),
        ('["/bin/echo"]', 0o666, "others can write"),
        ('"echo"', 0o644, "absolute path"),
        ("[1]", 0o644, "absolute path"),
    ],
)
def test_only_a_protected_configuration_names_a_command(tmp_path, value, mode, expected):
    (path := tmp_path / "toml").write_text(f"on_incident = {value}")
    path.chmod(mode)

    if isinstance(expected, tuple):
        assert config.load(path).on_incident == expected
    else:
        with pytest.raises(FlightrecError, match=expected):
            config.load(path)


SERVER = """
import json, sys
from jeepney import MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

with open_dbus_connection() as bus:
    bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
    print("ready", flush=True)
    while True:
        call = bus.receive()
        if call.header.message_type == MessageType.method_call:
            print(json.dumps(call.body[3:5]), flush=True)
            bus.send(new_method_return(call, "u", (1,)))
"""


@pytest.fixture
def session_bus(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    # With no directory of services, so that none of this machine's own is started.
    (rules := tmp_path / "bus.conf").write_text(
        '<busconfig><listen>unix:tmpdir=/tmp</listen><policy context="default"><allow own="*"/>'
        '<allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>'
    )
    command = ["dbus-daemon", f"--config-file={rules}", "--print-address"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bus:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus.stdout.readline().strip())
        yield
        bus.terminate()


def test_the_desktop_is_told_once_and_at_the_next_login_if_need_be(
    daemon, flightrec, session_bus, tmp_path
):
    until(client.status)
    shutil.copytree(
        SAMPLES / "format-1/incidents", daemon.state_dir / "incidents", dirs_exist_ok=True
    )
    (hang,) = Store(daemon.state_dir).incidents()
    changes = {"time": datetime.now().astimezone().isoformat(), "process": HOSTILE}
    amend(hang.directory, **changes)

    assert "notification server" in flightrec("notify").stderr

    with subprocess.Popen(
        [sys.executable, "-c", SERVER], stdout=subprocess.PIPE, text=True
    ) as server:
        server.stdout.readline()
        results = [flightrec("notify").returncode for _ in range(2)]
        server.terminate()
        (shown,) = server.stdout.readlines()

    assert results == [0, 0]
    assert shown.startswith('["The GPU hung", ')
    assert f"&lt;b&gt;\\nTo report it, run: flightrec show --summary {hang.id}" in shown
