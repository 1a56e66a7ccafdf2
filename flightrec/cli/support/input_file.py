"""Opens the FILE argument of a command, where - stands for standard input."""

import io
import os
import stat

from ...errors import FlightrecError


def input_name(path: str) -> str:
    return "standard input" if path == "-" else path


def open_input(path: str, remedy: str, *, device_is_not: str | None = None) -> io.BufferedReader:
    """Opens the file. `remedy` says what to name in place of a directory or a device.

    A device such as /dev/kmsg never ends, so `device_is_not="a saved log"` refuses one.
    """
    try:
        if device_is_not and path != "-" and stat.S_ISCHR(os.stat(path).st_mode):
            raise FlightrecError(f"{path} is a device, not {device_is_not}", remedy)
        return open(0 if path == "-" else path, "rb", closefd=path != "-")
    except IsADirectoryError:
        raise FlightrecError(f"{input_name(path)} is a directory", remedy) from None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: str, error: OSError) -> FlightrecError:
    cause = f"cannot read {input_name(path)}: {error.strerror}"
    return FlightrecError(cause, "Check the path and its permissions.")
