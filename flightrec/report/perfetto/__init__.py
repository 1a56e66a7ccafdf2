"""Writes Perfetto traces. The modules here need an extra: call require_extra() first."""

import importlib
import os
import shlex
import sys

from ...errors import FlightrecError

# As in pyproject.toml.
REQUIREMENTS = ("perfetto>=0.14", "protobuf>=6.31.1")


def require_extra() -> None:
    try:
        importlib.import_module(".writer", __name__)
    # A protobuf that is too old raises an error of its own.
    except Exception as error:
        is_root_shell = os.geteuid() == 0 and "SUDO_UID" not in os.environ
        sudo = ["sudo"] if os.stat(sys.prefix).st_uid == 0 and not is_root_shell else []
        command = shlex.join([*sudo, sys.executable, "-m", "pip", "install", *REQUIREMENTS])
        raise FlightrecError(
            f"the `perfetto` extra is missing or too old ({error})", f"Install it: {command}"
        ) from None
