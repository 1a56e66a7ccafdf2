"""Runs the `flightrec` command. Each module adds one subcommand: it parses, calls and prints.

Every module is imported on every run, so each imports what is heavy only when it runs.
"""

import argparse
import gc
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import FlightrecError
from ..model import REPORT_FILE
from ..text import printable
from . import daemon
from .support import subcommands

_COMMANDS = {
    "after a freeze": "dump list_ show export history status",
    "to look closer": "top inspect intel mask check",
    "for scripts and compositors": "mark trigger checkpoint rm notify",
    "to set it up": "service initramfs daemon generate",
}


def build_parser() -> argparse.ArgumentParser:
    parser = subcommands.GroupingParser(
        prog="flightrec",
        description="The flight recorder for Linux graphics.",
        epilog=f"After a freeze, run: flightrec dump > {REPORT_FILE}",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"flightrec {__version__}")
    parser.listing = subcommands.add(parser, _COMMANDS)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if arguments.run is not daemon.run:
        # Commands make many objects and hardly any cycles, so frequent collections only cost time.
        gc.set_threshold(100_000)
    try:
        exit_status = arguments.run(arguments) or 0
        sys.stdout.flush()
        # This spares Python's exit a last collection.
        gc.freeze()
    except FlightrecError as error:
        return _fail(error)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Python would flush again at exit, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 0
        cause = f"{error.filename or 'cannot write the output'}: {error.strerror}"
        return _fail(FlightrecError(cause, "Check the path, its permissions and the free space."))
    return int(exit_status)


def _fail(error: FlightrecError) -> int:
    print(f"flightrec: {printable(error.cause)}\n{printable(error.remedy)}", file=sys.stderr)
    return 1
