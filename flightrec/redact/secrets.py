"""Hides passwords and tokens, found by their label or their form."""

import re

from .placeholders import Placeholders
from .rule import NO_PLACEHOLDER, Match, Rule, as_kind

_SURE = r"pass(?:word|wd|phrase|code)|secret|psk|credentials?(?:_binary)?|(?:api|access)[_-]?key"
# Drivers have keys, tokens and passes too, whose values are numbers.
_LIKELY = r"token|(?<![a-z])(?:pass|pwd?|auth|cookie|session[_-]?id)|(?:[._-]|crypt|ssh)key"
_VALUE = rf"{NO_PLACEHOLDER}(?P<it>\"[^\"\n]{{1,512}}\"|'[^'\n]{{1,512}}'|[^\s=][^\s\"]*)"
_HARMLESS = re.compile(
    r"(?:-?\d{1,10}|0x[0-9a-f]{1,16}|[0-9a-f]{8}|0{8}[0-9a-f]{8}|[yn]|yes|no|on|off|true|false"
    r"|none|auto|\(?null\)?|\W*)\W*",
    re.IGNORECASE,
)


def _labelled(match: Match, placeholders: Placeholders) -> str | None:
    value = match["it"]
    if not match["sure"]:
        is_prose = "=" not in match["joint"] and re.fullmatch(r"[A-Za-z_][a-z_]{0,19}\W*", value)
        if is_prose or _HARMLESS.fullmatch(value[:64]):
            return None
    return placeholders("secret", value.strip("'\""))


RULES = (
    # A key that the machine's owner enrolled has their name, and its fingerprint is unique.
    Rule(
        r"\bcert \bkey\b",
        rf"(?:\bcert(?:ificate)?|module key) '{NO_PLACEHOLDER}(?P<it>.{{1,512}})(?=')",
        as_kind("certificate"),
    ),
    Rule(
        r"pass(?<!bypass)(?![a-z]) pass[wpc] secret psk credential "
        r"key\b key[_.] token pwd?\b auth cookie session.?id",
        rf"(?:(?P<sure>{_SURE})|{_LIKELY})(?:[_.-](?:in|hash|id|\d))?"
        rf"(?P<joint>['\"]?(?:=| = |: ?(?=['\"])|: )){_VALUE}",
        _labelled,
    ),
    Rule(
        "pass[wpc] secret psk credential key token",
        rf"(?<!\S)--?[a-z-]{{0,32}}?(?:{_SURE}|token) (?!-){_VALUE}",
        as_kind("secret"),
    ),
    Rule(
        "bearer authorization",
        rf"(?:authorization: (?:\w{{1,9}} )?|\bbearer ){NO_PLACEHOLDER}(?P<it>\S{{8,}})",
        as_kind("secret"),
    ),
    # JSON web tokens, password hashes, and the prefixes that services give their tokens.
    Rule(
        r"eyj gh[pousr]_ github_pat_ glpat- xox[a-z]- akia aiza \bsk[-_] hf_ \$[156y]\$",
        r"(?<![\w-])(?P<it>(?-i:eyJ|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|sk-|sk_live_"
        r"|hf_(?=[a-zA-Z]{30})|\$[156y]\$)[\w./$+=-]{12,})",
        as_kind("secret"),
    ),
    # A login before an address, as dracut and rsync take it.
    Rule(
        "@",
        r"(?<![\w.:-])(?:iscsi:)?(?P<it>[\w.-]{1,64}:(?!//)\S{1,128})"
        r"(?=@(?:\d+(?:\.\d+){3}|\[[0-9a-f:]+\]|[a-z][\w.-]{0,200}\.[a-z]{2,12}(?![\w.-])))",
        as_kind("secret"),
    ),
)
