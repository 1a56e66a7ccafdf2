"""Raise a desktop notification for incidents that this user has not been told of."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> None:
    from .support import desktop

    desktop.notify_of_new_incidents()
