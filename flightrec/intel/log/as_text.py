"""Renders the log as indented text."""

import shlex
from collections.abc import Iterable, Iterator

from ...text import printable
from ..model import Notice
from ..wording import command_lines, state_lines
from .items import BatchPart, CallEnd, CallStart, End, FrameEnd, Item, Leaf, ProcessStart

_INDENT = "  "


def render(items: Iterable[Item]) -> Iterator[str]:
    indent = ""
    for item in items:
        if isinstance(item, CallEnd):
            if item.is_unfinished:
                yield f"{indent}call {item.call.number} is unfinished\n"
            indent = indent.removesuffix(_INDENT)
            continue
        yield f"{indent}{printable(_heading(item))}\n"
        if isinstance(item, CallStart):
            indent += _INDENT
        elif isinstance(item, BatchPart):
            yield from _commands(item, indent + _INDENT)


def _heading(item: CallStart | BatchPart | Leaf | End) -> str:
    if isinstance(item, CallStart | BatchPart):
        continued = " (continued)" if item.is_continued else ""
    if isinstance(item, CallStart):
        call = item.call
        details = f"({call.details})" if call.details else ""
        where = f"pid {call.pid}, thread {call.thread}, frame {call.frame}, {call.time:.6f} s"
        return f"call {call.number}{continued}: {call.name}{details}  [{where}]"
    if isinstance(item, BatchPart):
        batch = item.batch
        failure = f", FAILED with {batch.error} and changed no state" if batch.error else ""
        where = f"{batch.engine} engine, context {batch.context}, pid {batch.pid}"
        return f"batch {batch.number}{continued}: {where}{failure}"
    if isinstance(item, FrameEnd):
        return f"end of frame {item.number}  [pid {item.pid}, {item.time:.6f} s]"
    if isinstance(item, ProcessStart):
        return f"process {item.pid}, {item.method} method: {shlex.join(item.command)}"
    return item.sentence() if isinstance(item, End) else f"notice: {item.text}"


def _commands(part: BatchPart, indent: str) -> Iterator[str]:
    for entry in part.entries:
        if isinstance(entry, Notice):
            yield f"{indent}notice at {entry.address:#x}: {printable(entry.text)}\n"
            continue
        yield _indented(command_lines(entry.command), indent)
        if entry.state:
            rest = f", without {entry.unchanged} unchanged (--state full shows all)"
            yield f"{indent}{_INDENT}state{rest if entry.unchanged else ''}:\n"
            # The bar tells state from the batch's own commands, for the eye and for grep.
            lines = list(state_lines(entry.state, part.batch.number, part.disassemble))
            yield _indented(lines, f"{indent}{_INDENT}| ")


def _indented(lines: list[str], indent: str) -> str:
    return indent + f"\n{indent}".join(lines) + "\n" if lines else ""
