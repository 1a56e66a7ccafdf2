"""Install and start the systemd service for this copy of flightrec, or remove it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("install", "uninstall"))


def run(arguments: argparse.Namespace) -> None:
    from ..initramfs import setup
    from .support import installation

    if arguments.action == "install":
        installation.install()
        setup.update(rebuild=True)
    else:
        installation.uninstall()
        setup.disable(rebuild=True)
