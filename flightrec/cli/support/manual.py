"""Generates the man page and shell completion, from the definitions that --help uses."""

import argparse
from collections.abc import Iterator

import shtab
from argparse_manpage.manpage import Manpage

from ... import __version__
from ...client import DEFAULT_SOCKET

_PATHS = {"FILE": shtab.FILE, "DIR": shtab.DIRECTORY}
_SECTIONS = {
    "exit status": {
        "0": "Success.",
        "1": "An error, or no daemon.",
        "2": "Wrong usage.",
        "3": "From status: the daemon runs, but is degraded.",
    },
    "environment": {"FLIGHTREC_SOCKET": f"Replaces {DEFAULT_SOCKET}."},
    "files": {
        "/etc/flightrec.toml": "The daemon's settings, if it exists.",
        "/var/lib/flightrec": "The stored incidents.",
    },
}


def commands_of(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    groups = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return {name: command for group in groups for name, command in group.choices.items()}


def every_command(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yields every subcommand, with nested ones after their parent."""
    for command in commands_of(parser).values():
        yield command
        yield from every_command(command)


def man_page(parser: argparse.ArgumentParser) -> str:
    # The page would give each summary twice.
    for command in every_command(parser):
        command.description = None
    page = Manpage(parser, format="single-commands-section")
    page.source, page.manual = f"flightrec {__version__}", "User Commands"
    page.description = "the flight recorder for Linux graphics"
    for heading, items in _SECTIONS.items():
        paragraphs = (f".TP\n.B {term}\n{meaning}" for term, meaning in items.items())
        page.add_section(heading, "=", "\n".join(paragraphs))
    return str(page)


def completion(parser: argparse.ArgumentParser, shell: str) -> str:
    # Paths are known by their metavar, so that no command has to import shtab.
    for command in every_command(parser):
        for action in command._actions:
            if action.metavar in _PATHS:
                vars(action)["complete"] = _PATHS[action.metavar]
    return str(shtab.complete(parser, shell))
