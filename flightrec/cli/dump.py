"""Report on the present and on the incident that matters."""

import argparse
import sys

from .support import reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="DURATION", help="show only the last 30s, 10m or 2h")
    reading.add_flags(parser, "--boot", "--all", "--json", "--no-redact")


def run(arguments: argparse.Namespace) -> None:
    reading.ask("dump", arguments, sys.stdout.buffer)
