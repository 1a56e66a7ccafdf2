"""Raise a desktop notification for incidents that this user has not been told of."""

import argparse
import os


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wait", action="store_true", help="give the daemon and the desktop two minutes to start"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..linux import logins
    from .support import desktop

    # Whoever walks past a login screen would read it.
    if logins.is_at_login_screen(os.getuid()):
        return
    if arguments.wait:
        desktop.notify_when_possible()
    else:
        desktop.notify_of_new_incidents()
