"""Say how often each failure has come on each kernel, Mesa and firmware: is it fixed?"""

import argparse
import sys

from .support import reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="only this incident's failure")
    reading.add_flags(parser, "--json", "--no-redact")


def run(arguments: argparse.Namespace) -> None:
    reading.ask("history", arguments, sys.stdout.buffer)
