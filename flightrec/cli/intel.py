"""Log and decode what programs send to an Intel GPU."""

import argparse

from . import intel_disasm, intel_log, intel_show, intel_units

_COMMANDS = (intel_log, intel_show, intel_disasm, intel_units)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name, summary = module.__name__.rpartition("_")[2], module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run_intel=module.run)


def run(arguments: argparse.Namespace) -> int | None:
    status: int | None = arguments.run_intel(arguments)
    return status
