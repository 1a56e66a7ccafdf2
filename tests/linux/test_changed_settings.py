"""A kernel setting is changed only if it can be put back."""

import pytest

from flightrec.errors import FlightrecError
from flightrec.linux.changed_settings import ChangedSettings


@pytest.fixture
def setting(tmp_path):
    path = tmp_path / "setting"
    path.write_text("original\n")
    return path


def ledger_of(tmp_path, boot="this boot"):
    for path in tmp_path.glob("settings"):
        path.chmod(0o600)
    return ChangedSettings(tmp_path / "settings", boot)


def test_the_next_daemon_restores_the_first_value(tmp_path, setting):
    killed = ledger_of(tmp_path)
    killed.set(setting, "changed")
    killed.set(setting, "changed again")
    killed.make_directory(tmp_path / "instance")

    ledger_of(tmp_path).restore_all()

    assert setting.read_text() == "original"
    assert not (tmp_path / "instance").exists()
    setting.write_text("someone else's")
    ledger_of(tmp_path).restore_all()
    assert setting.read_text() == "someone else's"


def test_a_ledger_of_another_boot_or_open_to_others_is_not_acted_on(tmp_path, setting):
    ledger_of(tmp_path).set(setting, "changed")

    ledger_of(tmp_path, "the next boot").restore_all()
    (tmp_path / "settings").chmod(0o666)
    ChangedSettings(tmp_path / "settings", "this boot").restore_all()

    assert setting.read_text() == "changed"


def test_nothing_is_changed_that_could_not_be_restored(setting):
    with pytest.raises(FlightrecError, match="left alone"):
        ChangedSettings(setting / "not a directory", "this boot").set(setting, "changed")

    assert setting.read_text() == "original\n"
