"""Hides user names, host names and home paths, where the text around says what they are."""

import re

from .placeholders import Placeholders
from .rule import HEX, WORD_START, Match, Rule, before

NAME = r"\w(?:[\w.$-]{0,254}\w)?"
# What ends the name of a unit or a file, where a domain could stand.
SUFFIXES = "service|socket|target|mount|scope|slice|timer|device|path|log|txt|conf|png|svg|so"

_NOBODY = {"root", "nobody", "localhost", "localhost.localdomain", "none", "unknown", "null"}
_PART = r"[^\s/\\'\"<>()\[\],;:|]"
# A part with spaces counts when a slash or a file type follows it. Brackets count in pairs.
# An atomic group, because a possessive one loses its place in Python before 3.11.5.
_WORD = rf"(?>(?:{_PART}|['\\:,](?=\w)|[(\[]{_PART}{{1,64}}[)\]])+)"
# A last part with no file type runs on to a colon or the line's end, unless a sentence resumes.
_RESUMES = r"(?:is|was|does|has|failed|not|for|to|with|in|on|as|at|by|from|because|and|or|pid)\b"
_LAST_PART = rf"[\w-]++(?! {_RESUMES})(?: [\w-]++){{1,8}}(?=: |\.?(?m:$))"
_REST = (
    rf"(?:[/\\]++(?:{_LAST_PART}|{_WORD}(?:(?: {_WORD}){{1,3}}(?<!\sI)(?=/)"
    rf"|(?: [\w()-]++){{1,8}}\.[a-z]\w{{1,3}}\b(?![./:]\w))?)?)*"
)
# In any script, with combining accents, or escaped.
_LETTER = rf"(?:[\w%]|[^\0-\x7f\s‘’“”«»]|\\(?:x{HEX}{{2}}|[0-3][0-7]{{2}}|u{HEX}{{4}}))"
_OWNER = rf"{_LETTER}(?:[.@$+'-]{{0,3}}{_LETTER}){{0,255}}(?:(?: {_LETTER}{{1,32}}){{1,2}}(?=/))?"
_LIBRARY = re.compile(r"(?<=/)(?:lib[\w.+-]{1,64}|\w{1,32}_(?:dri|drv_video))\.so[.\d]*(?:\+\w+)?$")
# Device tree nodes, symbol versions and network links, which are also written with an @.
_NO_HOST = re.compile(rf"{HEX}+|plt|got\w*|if\d+|[a-z]+_[\d.]+|.*\.(?:{SUFFIXES})", re.IGNORECASE)
# A GNOME extension's ID has the form of an e-mail address, and often names the cause of a crash.
_IN_EXTENSION = re.compile(r"/\.local/share/gnome-shell/extensions/[\w.@+/-]+(?::\d+)*")
_SAYS_EXTENSION = re.compile(
    r"(?:gnome[-/]shell/extensions/|\bextension(?: uuid)?:? ['\"“]?|status indicator for role "
    r"|abled-extensions\W{1,4}(?:[\w.@+-]+['\"], ['\"])*)$"
)
_HAS_NO_MAIL = re.compile(r".*\.git(?:hub|lab)\.io|(?:gnome-)?shell-extensions\..*")
_HAS_MAIL = re.compile(r"(?:g(?:oogle)?mail|outlook|hotmail|yahoo|icloud|proton(?:mail)?|gmx)\.\w+")


def user(name: str, placeholders: Placeholders) -> str:
    return name if name.lower() in _NOBODY or name.isdecimal() else placeholders("user", name)


def host(name: str, placeholders: Placeholders) -> str:
    """Returns a host's placeholder, which its short and its fully qualified name share."""
    if name.lower() in _NOBODY:
        return name
    return placeholders("host", name.replace("\\x2d", "-").partition(".")[0])


def _user(match: Match, placeholders: Placeholders) -> str:
    return user(match["it"], placeholders)


def _host(match: Match, placeholders: Placeholders) -> str:
    return host(match["it"], placeholders)


def _home(match: Match, placeholders: Placeholders) -> str:
    """Hides a home path's owner, and its folders and files, as private. A library's name stays."""
    rest = match["rest"]
    owner = user(match["owner"], placeholders) if match["owner"] else ""
    library = _LIBRARY.search(rest[-100:])
    end = len(rest) - len(library[0]) - 1 if library else len(rest.rstrip("./\\"))
    if end <= 1 or _IN_EXTENSION.fullmatch(rest):
        return owner + rest
    return f"{owner}{rest[0]}{placeholders('path', rest[1:end])}{rest[end:]}"


def home_rules(clues: str, folder: str, *, has_owner: bool) -> list[Rule]:
    owner = rf"(?P<owner>{_OWNER})" if has_owner else r"(?P<owner>)(?=/)"
    quoted = (
        rf"(?P<quote>['\"])(?:file://|[a-z]:|/var)?{folder}(?P<it>{owner}"
        r"(?P<rest>[/\\][^<\n]{1,512}?))(?=(?P=quote)(?!\w))"
    )
    plain = rf"{folder}(?P<it>{owner}(?P<rest>{_REST}))"
    return [Rule(clues, quoted, _home), Rule(clues, plain, _home)]


def _is_extension(match: Match, place: str) -> bool:
    is_called_one = _SAYS_EXTENSION.search(before(match, 600)) and not _HAS_MAIL.fullmatch(place)
    return bool(is_called_one or _HAS_NO_MAIL.fullmatch(place))


def _at_sign(match: Match, placeholders: Placeholders) -> str | None:
    name, _, place = match["it"].partition("@")
    # A JavaScript stack has function@resource:///file.
    if _NO_HOST.fullmatch(place) or match.string.startswith("://", match.end()):
        return None
    if _is_extension(match, place.lower()):
        return None
    if re.search(r"\.[a-z]{2,}$", place, re.IGNORECASE):
        return placeholders("email", match["it"])
    if name[0].isdecimal():
        return None
    if re.fullmatch(r"\d+(?:\.\d+){3}", place):
        return f"{user(name, placeholders)}@{place}"
    if place[0].isdecimal():
        return None
    return f"{user(name, placeholders)}@{host(place, placeholders)}"


RULES = (
    *home_rules(
        r"/home/ /media/ \\home\\ \\users\\ /users/",
        r"(?:/home/+|(?:/run|(?<![\w.-]))/media/"
        r"|\\{1,2}(?:home|users)\\{1,2}|(?<=drive_c)/users/)",
        has_owner=True,
    ),
    *home_rules(
        "~/ /root/ /mnt/",
        r"(?:(?<![\w./-])|(?<=file://))(?:~|/root|(?:/var)?/mnt)",
        has_owner=False,
    ),
    Rule(
        r"\.mount \.automount",
        r"(?<![\w-])(?:(?:var-)?(?:home|mnt)|(?:run-)?media)-(?P<it>[\w\\.-]{1,255})"
        r"(?=\.(?:auto)?mount)",
        lambda match, hide: hide("path" if "-" in match["it"] else "user", match["it"]),
    ),
    Rule("@", r"(?<![\w.+-])[.+-]*+(?P<it>\w[\w.+-]*+@\w(?:[\w.-]{0,254}\w)?)", _at_sign),
    Rule(
        r"acct= user\b username logname=",
        r"(?:(?<![\w.])(?:acct|r?user|sudo_user|logname)=|\buser ?name ?[=:] ?"
        rf"|session (?:opened for|closed for|\w{{1,9}} of) user |invalid user )"
        rf"['\"]?(?P<it>{NAME})",
        _user,
    ),
    Rule(
        r"welcome \bhello\b \bhi\b",
        r"\b(?:welcome(?: back)?|hello|hi), (?P<it>(?-i:[^\W\d_a-z][^\W\d_A-Z]{1,32}))\b",
        _user,
    ),
    Rule(r"\(uid=", rf"{WORD_START}(?<![\w.$-])(?P<it>{NAME})(?=\(uid=)", _user),
    Rule(
        "host nodename system:",
        r"(?:Operating System: Linux "
        r"|(?:host ?name|nodename)(?: ?[=:] ?| (?:set |changed )?to )|\brhost=)"
        rf"['\"<]?(?!(?:host|ip)-\d+>)(?P<it>(?!\d+\.\d){NAME})(?![\w:]*::)",
        _host,
    ),
)
