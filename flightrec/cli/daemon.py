"""Record. The service runs this."""

import argparse
import os

_SETTINGS = ("backend", "mask", "size", "state_dir")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", metavar="NAME", help="auto (the default), ebpf, tracefs or kmsg"
    )
    parser.add_argument("--mask", help="as for `flightrec mask` (default: 0x15e)")
    parser.add_argument("--size", help="of the ring (default: 8M)")
    parser.add_argument(
        "--state-dir",
        metavar="DIR",
        type=os.path.abspath,
        help="where incidents are stored (default: /var/lib/flightrec)",
    )
    parser.add_argument(
        "--config", metavar="FILE", help="default: /etc/flightrec.toml, if it exists"
    )


def run(arguments: argparse.Namespace) -> int:
    from pathlib import Path

    from .. import config

    flags = {key: value for key in _SETTINGS if (value := getattr(arguments, key)) is not None}
    settings = config.load(Path(arguments.config) if arguments.config else None, flags)

    from ..daemon import main

    return main.run(settings)
