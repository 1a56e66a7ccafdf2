"""Run a program, and log the batches that each of its API calls sends to the GPU."""

import argparse
import contextlib
import os

from ..errors import FlightrecError
from ..text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the log to write")
    parser.add_argument(
        "--method",
        choices=("flush", "scan"),
        default="flush",
        help="how commands are tied to calls: flush around each call (the default), "
        "or scan the batch as it fills, which keeps batching as it is",
    )
    # Unlike "+", this keeps the program's own options, and any "--" among them.
    parser.add_argument(
        "command", metavar="PROGRAM", nargs=argparse.PARSER, help="the program and its arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    from ..intel.logger import CannotStartError, log_program

    command = arguments.command[1:] if arguments.command[0] == "--" else arguments.command
    try:
        status, problem = log_program(command, arguments.output, arguments.method)
    except CannotStartError as error:
        status, problem = error.status, error
    if problem:
        _tell(problem)
    return status if status >= 0 else _die_of(-status)


def _tell(problem: FlightrecError) -> None:
    # A full disk may hold stderr too, and the program's status matters more.
    with contextlib.suppress(OSError):
        text = f"flightrec: {printable(problem.cause)}\n{printable(problem.remedy)}\n"
        os.write(2, os.fsencode(text))


def _die_of(number: int) -> int:
    """Dies of the program's signal: a shell stops a script only if its child died of Ctrl-C."""
    import resource
    import signal

    # Our core would overwrite the program's.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError, ValueError):
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    return 128 + number
