"""Disassemble the shader kernels in a raw binary."""

import argparse
import sys

from ..errors import FlightrecError
from ..text import printable
from ..units import MIB, counted, format_size
from .support.input_file import input_name, open_input, unreadable

_LARGEST_FILE = 64 * MIB
_NAME_A_BINARY = "Name a file that holds a kernel, or a whole shader buffer, as raw bytes."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a kernel or a whole shader buffer, or - for standard input"
    )
    parser.add_argument(
        "--gen",
        required=True,
        help="the GPU's generation, such as 9 or 12.5, or its PCI id, such as 8086:9a49",
    )
    parser.add_argument(
        "--offset", metavar="N", help="only the kernel at this byte, such as 192 or 0xc0"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..intel import shaders
    from ..intel.devices import generation_name, parse_generation

    generation = parse_generation(arguments.gen)
    if generation < shaders.FIRST_GENERATION:
        raise FlightrecError(
            f"gen {generation_name(generation)} has no shader kernels", "Give gen 4 or later."
        )
    name = input_name(arguments.file)
    buffer = _read(arguments.file, name)
    if arguments.offset is None:
        kernels = shaders.kernels_in(buffer, generation)
    else:
        offset = _parse_offset(arguments.offset, name, len(buffer))
        kernels = iter([(offset, *shaders.kernel_in(buffer[offset:], generation))])

    disassembler = shaders.Disassembler(generation)
    notices = set()
    count = 0
    for offset, code, is_whole in kernels:
        if not code:
            raise FlightrecError(
                f"{name} has no kernel at {offset:#x}", "Leave out --offset to see every kernel."
            )
        heading = f"Kernel at {offset:#x}, {counted(len(code), 'byte')}"
        if not is_whole:
            heading += ", with no end-of-thread send (EOT)"
        print("\n" * bool(count) + heading, *disassembler.lines(code), sep="\n")
        count += 1
        if disassembler.notice and disassembler.notice not in notices:
            notices.add(disassembler.notice)
            print(printable(disassembler.notice), file=sys.stderr)
    if not count:
        raise FlightrecError(f"{name} holds only zeros or padding", _NAME_A_BINARY)


def _read(path: str, name: str) -> bytes:
    try:
        with open_input(path, _NAME_A_BINARY) as file:
            if file.isatty():
                raise FlightrecError(f"{name} is a terminal", _NAME_A_BINARY)
            buffer = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    if not buffer:
        raise FlightrecError(f"{name} is empty", _NAME_A_BINARY)
    if len(buffer) > _LARGEST_FILE:
        raise FlightrecError(
            f"{name} is larger than the limit of {format_size(_LARGEST_FILE)}",
            "Cut out the part that holds the shaders, with dd or head -c.",
        )
    return buffer


def _parse_offset(text: str, name: str, size: int) -> int:
    try:
        offset = int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise FlightrecError(f"{text!r} is not an offset", "Write it like 192 or 0xc0.") from None
    if not 0 <= offset < size:
        raise FlightrecError(
            f"offset {text} is outside {name}, which has {counted(size, 'byte')}",
            "Count from the start of the file: subtract the buffer's address from a GPU address.",
        )
    return offset
