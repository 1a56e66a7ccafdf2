"""Print a stored incident's report."""

import argparse
import sys

from ..errors import FlightrecError
from .support import reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--summary", action="store_true", help="print what to paste into a tracker")
    reading.add_flags(parser, "id", "--boot", "--all", "--json", "--no-redact")


def run(arguments: argparse.Namespace) -> None:
    if arguments.id is not None and arguments.boot is not None:
        raise FlightrecError("an ID names one incident, and --boot chooses one", "Give only one.")
    # A dump chooses as `show` does, and also has something to say of a boot with no incident.
    is_dump = arguments.id is None and (arguments.summary or arguments.boot is not None)
    reading.ask("dump" if is_dump else "show", arguments, sys.stdout.buffer)
