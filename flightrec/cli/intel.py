"""Log and decode what programs send to an Intel GPU."""

import argparse

from .support import subcommands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subcommands.add(parser, {"commands": "log show disasm units"}, prefix="intel_")
