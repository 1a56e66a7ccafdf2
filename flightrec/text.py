"""Prepares text on its way to a terminal or a report."""

from collections.abc import Iterable, Iterator, Sequence

_LABEL_WIDTH = 11


def printable(text: str) -> str:
    """Escapes whatever could end a line or command a terminal. Tabs stay, as in dmesg."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)


def lines_of(text: str) -> list[str]:
    """Splits a text at its line feeds, and at nothing else."""
    return text.rstrip("\n").split("\n")


def labelled(rows: Iterable[tuple[str, str]]) -> str:
    """Lays rows out in two columns. A label that repeats is shown once."""
    lines, previous = [], None
    for label, value in rows:
        shown = "" if label == previous else printable(label)
        lines.append(f"{shown:{_LABEL_WIDTH - 1}} {printable(value)}\n")
        previous = label
    return "".join(lines)


def aligned(rows: Sequence[Sequence[str]], right: range = range(0)) -> Iterator[str]:
    """Yields the rows in columns. Those whose index is in `right` are aligned to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            c.rjust(widths[n]) if n in right else c.ljust(widths[n]) for n, c in enumerate(row)
        )
        yield "  ".join(padded).rstrip()


def process_text(name: str | None, pid: int | None) -> str:
    """Names a process and its pid, or gives nothing if neither is known."""
    return ", ".join(filter(None, (name, f"pid {pid}" if pid else None)))
