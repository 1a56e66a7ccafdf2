"""Show which probes and collectors work with this GPU. Exits 3 if one fails. Changes nothing."""

import argparse
import sys

from .. import client

_EXIT_FAILING = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    reply = client.call({"command": "check", "json": arguments.json}, sys.stdout.buffer)
    return _EXIT_FAILING if reply["has_failed"] else 0
