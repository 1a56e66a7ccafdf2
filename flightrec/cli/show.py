"""Print a stored incident's report."""

import argparse
import sys

from .support import reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--summary", action="store_true", help="print what to paste into a tracker")
    reading.add_flags(parser, "id", "--all", "--json", "--no-redact")


def run(arguments: argparse.Namespace) -> None:
    reading.ask("show", arguments, sys.stdout.buffer)
