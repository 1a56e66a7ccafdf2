"""Raise a desktop notification for incidents that this user has not been told of."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wait", action="store_true", help="give the daemon and the desktop two minutes to start"
    )


def run(arguments: argparse.Namespace) -> None:
    from .support import desktop

    if arguments.wait:
        desktop.notify_when_possible()
    else:
        desktop.notify_of_new_incidents()
