"""Hides the log lines of unrelated subsystems within other text, such as the log that pstore kept.

A timeline leaves them out altogether.
"""

from ..detect.subsystems import LINE_START, UNRELATED
from .rule import Rule, as_kind

RULES = tuple(
    Rule(clues, rf"{LINE_START}(?P<it>(?-i:{form}).*)", as_kind("line"))
    for clues, form in UNRELATED.values()
)
