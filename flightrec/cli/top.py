"""Watch frame times, jobs, engine load and memory, by process."""

import argparse
import os

from ..errors import FlightrecError

_LEAST_INTERVAL, _MOST_INTERVAL = 0.1, 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flags, meaning in (
        (("-p", "--process"), "show only this process"),
        (("--exclude",), "leave this process out"),
    ):
        parser.add_argument(
            *flags,
            action="append",
            default=[],
            metavar="NAME|PID",
            help=f"{meaning}; can be repeated, and a name can have wildcards",
        )
    parser.add_argument(
        "--hide-terminal",
        action="store_true",
        help="leave out the process that draws this terminal",
    )
    parser.add_argument(
        "-d",
        "--interval",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help=f"time between samples, from {_LEAST_INTERVAL} to {_MOST_INTERVAL} (default: 1)",
    )
    parser.add_argument("-n", "--count", type=int, metavar="N", help="stop after N samples")
    parser.add_argument("--plain", action="store_true", help="print samples, as with no terminal")
    parser.add_argument("--no-redact", action="store_true", help="leave identifying details in")


def run(arguments: argparse.Namespace) -> int:
    from .. import extras
    from ..top import plain, terminal
    from ..top.feed import Feed
    from ..top.selection import Selection

    if not _LEAST_INTERVAL <= arguments.interval <= _MOST_INTERVAL:
        raise FlightrecError(
            f"cannot sample every {arguments.interval:g} s",
            f"Give an --interval from {_LEAST_INTERVAL} to {_MOST_INTERVAL} seconds.",
        )
    if arguments.count is not None and arguments.count < 1:
        raise FlightrecError(
            f"cannot stop after {arguments.count} samples", "Give a --count of 1 or more."
        )
    hidden = terminal.find(os.getpid()) if arguments.hide_terminal else None
    selection = Selection(tuple(arguments.process), tuple(arguments.exclude), hidden)
    feed = Feed(arguments.interval, arguments.no_redact)
    # Textual takes its keys from standard input, and draws on standard error.
    has_terminal = all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM") != "dumb"
    if arguments.plain or not has_terminal:
        plain.show(feed, selection, arguments.interval, arguments.count)
        return 0
    extras.require("top", "top.app", otherwise="Add --plain, or install it")
    from ..top import app

    return app.show(feed, selection, arguments.count)
