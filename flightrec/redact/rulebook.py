"""Applies rules in their order, and spends little on the lines that concern none of them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from .placeholders import Placeholders
from .rule import Rule

_MOST_WORDS_KEPT = 20_000
# Most new words are numbers, in which no clue can be that begins with another letter.
_HAS_LETTER = re.compile("[g-wyz]").search
_NEEDS_LETTER = re.compile(r"[a-z0-9_/]*[g-wyz](?![?*{])[^|]*").fullmatch


class Rulebook:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = list(rules)
        # For each clue, the indexes of the rules that have it.
        self._clues: dict[re.Pattern[str], list[int]] = defaultdict(list)
        for index, rule in enumerate(self._rules):
            for clue in rule.clues:
                self._clues[clue].append(index)
        self._in_numbers = [clue for clue in self._clues if not _NEEDS_LETTER(clue.pattern)]
        # Lines repeat their words, so each word is searched for clues only once.
        self._seen: set[str] = set()
        self._rules_by_word: dict[str, set[int]] = defaultdict(set)

    def apply(self, text: str, placeholders: Placeholders) -> str:
        indexes = {i for word in self.telling_words(text) for i in self._rules_by_word[word]}
        for index in sorted(indexes):
            text = self._rules[index].apply(text, placeholders)
        return text

    def telling_words(self, text: str) -> set[str]:
        """Returns the words that hold a rule's clue, in lower case. Other words trigger no rule."""
        words = set(text.lower().split())
        if len(self._seen) > _MOST_WORDS_KEPT:
            self._seen.clear()
            self._rules_by_word.clear()
        if new := words - self._seen:
            self._seen |= new
            with_letters = set(filter(_HAS_LETTER, new))
            self._search(with_letters, self._clues)
            self._search(new - with_letters, self._in_numbers)
        return self._rules_by_word.keys() & words

    def _search(self, words: set[str], clues: Iterable[re.Pattern[str]]) -> None:
        joined = " ".join(words)
        for clue in clues if words else ():
            if clue.search(joined):
                for word in filter(clue.search, words):
                    self._rules_by_word[word].update(self._clues[clue])
