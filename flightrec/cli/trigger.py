"""Store an incident now, and print its ID."""

import argparse

from .. import client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reason", metavar="REASON", nargs="+")
    parser.add_argument(
        "--wait",
        action="store_true",
        help="return once all the evidence is on disk, not only the ring",
    )
    parser.add_argument("--unit", help="this systemd unit has failed: save its journal lines too")


def run(arguments: argparse.Namespace) -> None:
    print(client.trigger(" ".join(arguments.reason), wait=arguments.wait, unit=arguments.unit))
