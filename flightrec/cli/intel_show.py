"""Show a batch log: each API call, its commands, and the GPU's state at each draw."""

import argparse
import re
import sys
from pathlib import Path

from .support.input_file import input_name, open_input
from .support.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the log, or - for standard input")
    parser.add_argument(
        "--format", choices=("text", "json", "xml"), default="text", help="text unless given"
    )
    for things in "calls", "frames":
        parser.add_argument(
            f"--{things}",
            metavar="A-B",
            type=_range,
            default="1-",
            help=f"only these {things}, counted from 1: N, A-B or A-",
        )
    parser.add_argument(
        "--state",
        choices=("full", "changed", "none"),
        help="how much state to show at each draw: changed for text, and otherwise full",
    )
    parser.add_argument(
        "--genxml", metavar="DIR", type=Path, help="command definitions, in place of Mesa's"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..intel.log import as_json, as_text, as_xml
    from ..intel.log.attribution import Attribution
    from ..intel.log.blocks import BlockReader
    from ..intel.log.decoders import Decoders
    from ..intel.log.selection import Selection

    renderers = {"text": as_text.render, "json": as_json.render, "xml": as_xml.render}
    state = arguments.state or ("changed" if arguments.format == "text" else "full")
    selection = Selection(arguments.calls, arguments.frames, state)
    name = input_name(arguments.file)
    remedy = "Name the file that `flightrec intel log -o FILE` wrote."
    with (
        open_input(arguments.file, remedy, device_is_not="a batch log") as file,
        Progress("Decoding", sys.stdout.buffer, file) as progress,
    ):
        items = Attribution(BlockReader(file, name), selection, Decoders(arguments.genxml))
        progress.writelines(map(str.encode, renderers[arguments.format](items)))


def _range(text: str) -> range:
    if match := re.fullmatch(r"([0-9]{1,18})(-([0-9]{0,18}))?", text):
        last = match[3] if match[2] else match[1]
        numbers = range(int(match[1]), int(last) + 1 if last else sys.maxsize)
        if numbers and numbers.start:
            return numbers
    raise argparse.ArgumentTypeError(f"{text!r} is no range. Write 7, 7-9 or 7-, counting from 1.")
