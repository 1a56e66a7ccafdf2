"""Turns commands and state into lines of text, with no line ends or control characters."""

from collections.abc import Callable, Iterator

from ..text import printable
from .identity_cache import by_identity
from .model import Command, Field, State
from .structured import dwords_of

_DWORDS_IN_A_LINE = 8


@by_identity
def field_lines(fields: tuple[Field, ...]) -> list[str]:
    """Returns a line for each field, indented to go under a heading."""
    lines = []
    for name, value, label, is_address in fields:
        if isinstance(value, tuple):
            lines.append(printable(f"  {name}: {label or ''}".rstrip()))
            lines += [f"  {line}" for line in field_lines(value)]
            continue
        if isinstance(value, bool):
            shown = "true" if value else "false"
        elif isinstance(value, float):
            # Nine digits tell any two 32-bit floats apart.
            shown = f"{value:.9g}"
        else:
            shown = f"{value:#x}" if is_address else str(value)
        lines.append(printable(f"  {name}: {shown} ({label})" if label else f"  {name}: {shown}"))
    return lines


def command_lines(command: Command, remark: str = "") -> list[str]:
    level = f" (level {command.level + 1} batch)" if command.level else ""
    name = printable(command.name or "unknown command")
    heading = f"{command.address:#014x} {name}{level}{remark}"
    if command.name:
        return [heading, *field_lines(command.fields)]
    dwords = [f"{dword:08x}" for dword in dwords_of(command)]
    starts = range(0, len(dwords), _DWORDS_IN_A_LINE)
    return [heading, *("  " + " ".join(dwords[n : n + _DWORDS_IN_A_LINE]) for n in starts)]


def state_lines(
    state: State, batch: int, disassemble: Callable[[bytes], list[str]]
) -> Iterator[str]:
    """Yields the lines of the state at a draw, which is in the batch numbered `batch`."""
    for command, origin in state.pipeline:
        yield from command_lines(command, "" if origin == batch else f" (set in batch {origin})")
    for structure in state.indirect:
        yield printable(f"{structure.address:#014x} {structure.role}: {structure.name}")
        yield from field_lines(structure.fields)
    for stage, address, code, is_whole in state.shaders:
        remark = "" if is_whole else ", with no end of thread"
        yield f"{address:#014x} {stage} shader, {len(code)} bytes{remark}"
        yield from (f"  {printable(line)}" for line in disassemble(code))
    for sentence in state.missing:
        yield f"missing: {printable(sentence)}"
