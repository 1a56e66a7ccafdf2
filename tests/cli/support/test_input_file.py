"""How the Intel commands open their FILE argument."""

import os

import pytest

from flightrec.cli.support.input_file import open_input
from flightrec.errors import FlightrecError


def test_a_device_is_refused_only_on_request():
    open_input(os.devnull, "Name a log.").close()

    with pytest.raises(FlightrecError, match=r"/dev/null is a device, not a log\. Name a log"):
        open_input(os.devnull, "Name a log.", device_is_not="a log")


def test_a_missing_file_gets_the_systems_reason(tmp_path):
    with pytest.raises(FlightrecError, match=r"cannot read .*absent: No such file"):
        open_input(str(tmp_path / "absent"), "Name a log.", device_is_not="a log")
