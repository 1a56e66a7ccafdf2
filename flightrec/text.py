"""Text on its way to a terminal or a report."""

from collections.abc import Iterable

_LABEL_WIDTH = 11


def printable(text: str) -> str:
    """Escapes whatever could end a line or command a terminal. Tabs stay, as in dmesg."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)


def lines_of(text: str) -> list[str]:
    """Only a line feed ends a line."""
    return text.rstrip("\n").split("\n")


def labelled(rows: Iterable[tuple[str, str]]) -> str:
    """Two columns. A label that repeats is shown once."""
    lines, previous = [], None
    for label, value in rows:
        shown = "" if label == previous else printable(label)
        lines.append(f"{shown:{_LABEL_WIDTH - 1}} {printable(value)}\n")
        previous = label
    return "".join(lines)


def process_text(name: str | None, pid: int | None) -> str:
    """Empty if neither is known."""
    return ", ".join(filter(None, (name, f"pid {pid}" if pid else None)))
