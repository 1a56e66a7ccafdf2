"""Hides the titles of windows, and the names of documents and volumes."""

import re

from .placeholders import Placeholders
from .rule import HEX, NO_PLACEHOLDER, Match, Rule, around, as_kind

_WINDOW_ID = rf"(?:0x{HEX}{{5,8}}|(?-i:W)\d{{1,9}}) \("
_LABEL = (
    r"(?<![a-z])(?:(?:window|initial|set)_?)?(?:title|caption(?:normal)?)"
    r"|(?:wm_(?:icon_)?|window )name"
)
# A title can hold quotes, so it ends at one that the next field or the line's end follows.
_QUOTED = (
    rf"(?P<quote>['\"“‘«]){NO_PLACEHOLDER}(?!['\"](?:\W|$))"
    r"(?P<it>.{1,1024}?(?=(?<!\\)['\"”’»](?:[)\]}]*(?m:$)|[,;]? \"?\w+\"?[=:]))"
    r"|.{1,1024}(?=['\"”’»])|.+)"
)
_DOCUMENTS = r"pdf|docx?|xlsx?|pptx?|od[tsp]|epub|kdbx|mkv|mp[34]|webm|avi|mov|flac|jpe?g|heic"


def _of_mutter(match: Match, placeholders: Placeholders) -> str | None:
    """Hides the title in Mutter's "0x1a00003 (title)". Drivers use that form too, so check."""
    is_window = match[0].startswith("W") or re.search(r"window|wm_|_net_", around(match, 300))
    return placeholders("title", match["it"]) if is_window else None


def _document(match: Match, placeholders: Placeholders) -> str | None:
    is_installed = re.match(r"(?:file://)?/(?:usr|nix|snap|app)/", match["it"])
    return None if is_installed else placeholders("path", match["it"])


RULES = (
    Rule(
        r"window \bwm_ _net_ \bw\d+\b",
        rf"\b{_WINDOW_ID}(?P<it>(?:(?!{_WINDOW_ID}).){{1,256}})(?=\))",
        _of_mutter,
    ),
    Rule(
        r"title caption wm_[ni] window",
        rf"(?:{_LABEL})(?:d|\(\w+\))?['\"]?(?: changed| set)?"
        rf"(?: to| is| from)?[ =:(]{{1,3}}{_QUOTED}",
        as_kind("title"),
    ),
    Rule(
        r"title caption wm_[ni] window",
        rf"(?:{_LABEL})(?: ?=|:|(?: changed| set)? to) ?{NO_PLACEHOLDER}(?P<it>[^\s'\"“‘«].*)",
        as_kind("title"),
    ),
    Rule(
        r"window \bview\b toplevel notification",
        r"(?:window|\bview|toplevel|notification)"
        rf"(?: (?:0x)?{HEX}{{1,16}})?(?: named| called| for)?(?::? | ?\(){_QUOTED}",
        as_kind("title"),
    ),
)
# These catch the file names that the rules on home paths have left.
FILE_RULES = (
    Rule(
        rf"\.(?:{_DOCUMENTS})\b",
        rf"(?<![^\s'\"(=])(?P<it>[^\s'\"(=<>]{{1,256}}\.(?:{_DOCUMENTS}))(?![\w-]|\.\w)",
        _document,
    ),
    Rule(
        "btrfs: udf-fs: label/",
        r"(?:BTRFS: device label (?=.{1,256} devid )|Mounting volume '|by-(?:part)?label/)"
        r"(?P<it>.{1,256}?(?= devid |', )|[^\s']+)",
        as_kind("path"),
    ),
    # The same label within the name of a unit.
    Rule(
        "label-",
        r"\\x2d(?:part)?label-(?P<it>[^\s'\"]{1,256}?)"
        r"(?=\.(?:device|swap|service|mount)\b|(?![^\s'\"]))",
        as_kind("path"),
    ),
)
