"""Makes a subcommand of a module that has run(), and add_arguments() if it takes any."""

import argparse
from importlib import import_module


def add(parser: argparse.ArgumentParser, modules: str, prefix: str = "") -> None:
    """Adds the module of cli/ named `prefix` and each word, with its docstring as the help."""
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for word in modules.split():
        module = import_module(f"..{prefix}{word}", __package__)
        name, summary = word.rstrip("_"), module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=getattr(module, "run", None))
        if hasattr(module, "add_arguments"):
            module.add_arguments(command)
