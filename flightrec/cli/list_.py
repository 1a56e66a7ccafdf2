"""List the stored incidents, oldest first."""

import argparse
import sys

from .support import reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_flags(parser, "--json", "--no-redact")


def run(arguments: argparse.Namespace) -> None:
    reading.ask("list", arguments, sys.stdout.buffer)
