"""Remove a stored incident."""

import argparse
import sys

from .support import reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    reading.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    reading.ask("rm", arguments, sys.stdout.buffer)
