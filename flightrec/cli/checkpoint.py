"""Put the newest rare messages on disk now, as is done before sleep."""

import argparse

from .. import client


def run(arguments: argparse.Namespace) -> None:
    client.call({"command": "checkpoint"})
