"""Filters a sample down to the processes that the user wants shown."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from ..activity.model import Owner
from .sample import Sample, escaped
from .terminal import Terminal

# The kernel keeps no more of a process's name.
_NAME_LENGTH = 15


class Selection(NamedTuple):
    """A selection lists patterns: each a pid, or a name that may have the shell's wildcards."""

    only: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    hidden_terminal: Terminal | None = None

    def shows(self, owner: Owner | None) -> bool:
        if owner is None:
            return not self.only
        if self.hidden_terminal and self.hidden_terminal.pid == owner.pid:
            return False
        return (not self.only or _matches(owner, self.only)) and not _matches(owner, self.excluded)

    def apply(self, sample: Sample) -> Sample:
        """Drops hidden processes. Flips and PMU loads stay: they belong to a screen or engine."""
        if self == Selection():
            return sample
        shows, terminal = cache(self.shows), self.hidden_terminal
        return sample._replace(
            finished=[batch for batch in sample.finished if shows(batch.owner)],
            unfinished=[batch for batch in sample.unfinished if shows(batch.owner)],
            loads=sample.loads and [x for x in sample.loads if not x.owner or shows(x.owner)],
            memory=[memory for memory in sample.memory if shows(memory.owner)],
            notes=[escaped(terminal.why_unknown), *sample.notes]
            if terminal and terminal.why_unknown
            else sample.notes,
        )

    def __str__(self) -> str:
        left_out = list(self.excluded)
        if self.hidden_terminal and self.hidden_terminal.pid:
            left_out.append(f"this terminal ({self.hidden_terminal.name})")
        lists = (("only", self.only), ("without", left_out))
        return escaped("; ".join(f"{word} {', '.join(names)}" for word, names in lists if names))


def _matches(owner: Owner, patterns: Iterable[str]) -> bool:
    return any(
        pattern == str(owner.pid)
        or owner.name in (pattern, pattern[:_NAME_LENGTH])
        or fnmatchcase(owner.name, pattern)
        for pattern in patterns
    )
