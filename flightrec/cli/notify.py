"""Raise a desktop notification for incidents that this user has not been told of."""

import argparse


def run(arguments: argparse.Namespace) -> None:
    from .support import desktop

    desktop.notify_of_new_incidents()
