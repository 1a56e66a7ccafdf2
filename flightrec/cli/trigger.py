"""Store an incident now, and print its ID."""

import argparse
import sys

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
    reason = " ".join(arguments.reason)
    reply = client.call(client.trigger_request(reason, arguments.wait, arguments.unit))
    print(reply["id"])
    for missing in reply.get("missing", ()):
        print(f"Not saved: {missing}", file=sys.stderr)
