"""A library that recording does not need is asked for only by its command."""

import subprocess
import sys

import pytest

from flightrec import extras, native
from flightrec.errors import FlightrecError

ABSENT = "for name in 'textual rich shtab argparse_manpage perfetto'.split(): modules[name] = None"


def without_extras(*arguments, before=""):
    program = f"from sys import *\n{ABSENT}\n{before}\nfrom flightrec.cli import main\nexit(main())"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env={"TERM": "xterm"})


def test_top_on_a_terminal_names_the_command_and_the_way_round():
    result = without_extras("top", before="import os; os.isatty = lambda _: True")

    assert result.returncode == 1
    assert result.stderr.endswith(f"{sys.executable} -m pip install 'textual>=1.0'\n")
    assert "Add --plain" in result.stderr


def test_only_the_generated_files_need_their_generators():
    assert "flightrec_mark" in without_extras("generate", "header").stdout
    assert "pip install 'argparse-manpage>=" in without_extras("generate", "man").stderr


def test_a_version_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setitem(extras.REQUIREMENTS, "top", ("textual>=1000.0",))

    with pytest.raises(FlightrecError, match=r"too old \(textual is \d"):
        extras.require("top", "top.app")


@pytest.mark.parametrize(
    ("manager", "is_in_apt", "expected"),
    [
        ("apt", True, "apt install python3-textual$"),
        (
            "apt",
            False,
            r"apt install python3-pip && .* --target /usr/local/lib/\S+ 'textual>=1.0'$",
        ),
        ("dnf", False, "dnf install python3-textual$"),
        ("pacman", False, "pacman -S python-textual$"),
    ],
)
def test_beside_a_package_pip_is_the_last_resort(monkeypatch, manager, is_in_apt, expected):
    monkeypatch.setattr(native, "is_packaged", lambda: True)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(extras.shutil, "which", lambda name: name == manager)
    monkeypatch.setattr(extras, "_apt_has_textual", lambda: is_in_apt)

    with pytest.raises(FlightrecError, match=expected):
        extras.require("top", "top.absent")
