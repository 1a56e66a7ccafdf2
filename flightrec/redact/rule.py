"""Defines a redaction rule, which finds one kind of identifier in text."""

import re
from collections.abc import Callable
from functools import cached_property

from .placeholders import Placeholders

Match = re.Match[str]
# Gives what takes the place of a match's group `it`, or None to leave it.
Replace = Callable[[Match, Placeholders], str | None]

HEX = "[0-9a-f]"
# An escape or a colour code that ends in a letter or digit still ends a word.
AFTER_ESCAPE = rf"(?<=\\x{HEX}{HEX})|(?<=%{HEX}{HEX})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)"
WORD_START = rf"(?:(?<![a-z0-9])|{AFTER_ESCAPE})"
NO_PLACEHOLDER = r"(?!<[a-z]+-\d+>)"
# A clue that begins with \b is searched for ten times faster with the test behind its letters.
_WHOLE_WORD = re.compile(r"^\\b([a-z]+)(?![a-z?*+{])")


class Rule:
    """A rule replaces its pattern's group `it`, which must end the match. Case is ignored.

    `clues` are small patterns with spaces between. Every text that matches must have one within a
    word, in lower case. They are many times quicker to search for than the pattern, above all if
    they begin with a literal.
    """

    def __init__(self, clues: str, pattern: str, replace: Replace) -> None:
        self.clues = [re.compile(_WHOLE_WORD.sub(r"\1(?<!\\w\1)", clue)) for clue in clues.split()]
        self._source = pattern
        self._replace = replace

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self._source, re.IGNORECASE)

    def apply(self, text: str, placeholders: Placeholders) -> str:
        def replacement(match: Match) -> str:
            hidden = self._replace(match, placeholders)
            return match[0] if hidden is None else text[match.start() : match.start("it")] + hidden

        return self._pattern.sub(replacement, text)


def as_kind(kind: str) -> Replace:
    return lambda match, placeholders: placeholders(kind, match["it"])


def before(match: Match, length: int) -> str:
    start = match.start("it")
    return match.string[max(start - length, 0) : start].rpartition("\n")[2].lower()


def around(match: Match, length: int) -> str:
    """Returns the match's line in lower case, as far as `length` to either side."""
    start = match.start("it")
    return before(match, length) + match.string[start : start + length].partition("\n")[0].lower()
