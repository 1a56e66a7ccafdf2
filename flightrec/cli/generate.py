"""Print the man page, a shell's completion script or a C header."""

import argparse

_SHELLS = ("bash", "zsh", "fish")
_HEADERS = {"header": "flightrec.h", "intel-header": "flightrec_intel.h"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", choices=("man", *_SHELLS, *_HEADERS), help="which of them")


def run(arguments: argparse.Namespace) -> None:
    from importlib import resources

    if arguments.what in _HEADERS:
        text = (resources.files("flightrec") / "include" / _HEADERS[arguments.what]).read_text()
    else:
        text = _from_parser(arguments.what)
    print(text.rstrip("\n"))


def _from_parser(what: str) -> str:
    from .. import extras
    from . import build_parser

    extras.require("generate", "cli.support.manual")
    from .support import manual

    parser = build_parser()
    return manual.man_page(parser) if what == "man" else manual.completion(parser, what)
