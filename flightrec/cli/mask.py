"""Show or change which categories of message are recorded."""

import argparse
from typing import cast

from .. import client
from ..errors import FlightrecError
from ..mask import CATEGORIES, PRESETS, parse_mask
from ..model.status import Status
from ..units import parse_seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "mask",
        metavar="MASK",
        nargs="?",
        help=f"a number like 0x15e, categories joined by commas ({', '.join(CATEGORIES)}) "
        f"or a preset ({', '.join(PRESETS)})",
    )
    parser.add_argument(
        "--for", dest="duration", metavar="DURATION", help="change it back after 30s, 10m or 2h"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..report.status import mask_text

    if arguments.mask is None:
        if arguments.duration is not None:
            raise FlightrecError("--for needs a mask", "For example: flightrec mask all --for 10m")
        print(mask_text(client.status()))
        return
    # A typing error is reported as one, whether or not the daemon runs.
    parse_mask(arguments.mask)
    if arguments.duration is not None:
        parse_seconds(arguments.duration)
    request = {"command": "mask", "mask": arguments.mask, "for": arguments.duration}
    print(mask_text(cast(Status, client.call(request))))
