"""Report on the present and on the incident that matters."""

import argparse
import sys

from .support import reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="DURATION", help="show only the last 30s, 10m or 2h")
    parser.add_argument("--boot", metavar="N", type=int, help="0 is this boot, -1 the one before")
    reading.add_flags(parser, "--all", "--json", "--no-redact")


def run(arguments: argparse.Namespace) -> None:
    reading.ask("dump", arguments, sys.stdout.buffer)
