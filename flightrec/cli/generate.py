"""Print the man page, a shell's completion script or a C header."""

import argparse

_SHELLS = ("bash", "zsh", "fish")
_HEADERS = {"header": "flightrec.h", "intel-header": "flightrec_intel.h"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", choices=("man", *_SHELLS, *_HEADERS), help="which of them")


def run(arguments: argparse.Namespace) -> None:
    from importlib import resources

    from . import build_parser
    from .support import manual

    if arguments.what in _HEADERS:
        text = (resources.files("flightrec") / "include" / _HEADERS[arguments.what]).read_text()
    elif arguments.what == "man":
        text = manual.man_page(build_parser())
    else:
        text = manual.completion(build_parser(), arguments.what)
    print(text.rstrip("\n"))
