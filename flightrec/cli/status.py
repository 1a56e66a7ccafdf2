"""Say what is being recorded. Exits 0 if all is well, 1 with no daemon, 3 if degraded."""

import argparse
import json

from .. import client
from ..errors import NoDaemonError
from ..no_daemon import StartingError
from ..text import labelled

_EXIT_DEGRADED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    try:
        status = client.status()
    except NoDaemonError as error:
        if arguments.json:
            state = "starting" if isinstance(error, StartingError) else "stopped"
            print(json.dumps({"state": state, "problems": [error.to_json()]}))
        raise
    is_well = status["state"] == "recording"
    if arguments.json:
        print(json.dumps(status))
    else:
        from ..report.status import status_rows

        headline = "recording DRM debug messages" if is_well else "running, but degraded"
        print(f"flightrec is {headline}.\n\n{labelled(status_rows(status))}", end="")
    return 0 if is_well else _EXIT_DEGRADED
