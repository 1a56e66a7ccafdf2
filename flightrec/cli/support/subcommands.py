"""Makes a subcommand of a module that has run(), and add_arguments() if it takes any."""

import argparse
from importlib import import_module

_NAME_WIDTH = 12


class GroupingParser(argparse.ArgumentParser):
    """Lists its commands under headings in --help, which argparse cannot do."""

    listing = ""

    def format_help(self) -> str:
        options = "options:\n  -h, --help  Show this help, or after a command its own.\n"
        options += "  --version   Show the version.\n"
        parts = self.format_usage(), f"{self.description}\n", self.listing, options
        return "\n".join((*parts, f"{self.epilog}\n"))


def add(parser: argparse.ArgumentParser, groups: dict[str, str], prefix: str = "") -> str:
    """Adds the module of cli/ named `prefix` and each word, with its docstring as the help.

    `groups` has the words under each heading. Gives the listing of them all.
    """
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )
    listings = []
    for heading, words in groups.items():
        listings.append(f"{heading}:\n")
        for word in words.split():
            module = import_module(f"..{prefix}{word}", __package__)
            name, summary = word.rstrip("_"), module.__doc__
            listings[-1] += f"  {name:<{_NAME_WIDTH}}{summary}\n"
            command = commands.add_parser(
                name, help=summary, description=summary, allow_abbrev=False
            )
            command.set_defaults(run=getattr(module, "run", None))
            if hasattr(module, "add_arguments"):
                module.add_arguments(command)
    return "\n".join(listings)
