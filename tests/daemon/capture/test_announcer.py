"""The administrator's command is told of an incident."""

import pytest
import trio

from flightrec import config
from flightrec.daemon.capture import announcer
from flightrec.daemon.capture.announcer import Announcer
from flightrec.daemon.tasks import Tasks
from flightrec.errors import FlightrecError
from flightrec.model.incident import Kind, Manifest
from flightrec.store.incidents import Incident

HOSTILE = "$(id)\n\x1b<b>"


def test_the_command_gets_the_details_as_text_in_its_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(announcer, "JOURNAL_SOCKET", str(tmp_path / "no-journal"))
    manifest = Manifest(kind=Kind.HANG, signature="i915/hang/x", process=HOSTILE)

    async def announce():
        async with trio.open_nursery() as nursery:
            command = ["/bin/sh", "-c", 'env > "$FLIGHTREC_DIRECTORY/told"']
            Announcer(command, None, Tasks(nursery, {})).announce(Incident(tmp_path, manifest))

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
