"""Values that are known to identify this machine or its people, wherever they stand."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..model.system import System
from ..text import printable
from . import commands, names
from .hardware import uuid_digits
from .rule import AFTER_ESCAPE, HEX, WORD_START, Replace, Rule, as_kind
from .vocabulary import COMMON_WORDS, GIVEN_NAMES

_DOMAIN = rf"(?:\.(?!(?:{names.SUFFIXES})\b)[a-z][a-z0-9-]{{0,62}}){{0,8}}"


@dataclass
class Known:
    hosts: set[str] = field(default_factory=set)
    users: set[str] = field(default_factory=set)
    homes: set[str] = field(default_factory=set)
    serials: set[str] = field(default_factory=set)
    uuids: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    ssids: set[str] = field(default_factory=set)
    domains: set[str] = field(default_factory=set)
    # Where network file systems are mounted.
    shares: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)
    # Command lines, which a report has in places where nothing says what they are.
    programs: set[str] = field(default_factory=set)
    kernels: set[str] = field(default_factory=set)
    common_words: set[str] = field(default_factory=lambda: set(COMMON_WORDS))

    def add_system(self, system: System) -> None:
        self.hosts.add(system.host_name)
        for kind, values in vars(system.identifiers).items():
            getattr(self, kind).update(values)
        self.kernels.add(system.command_line or "")
        # Installers name machines after the distribution or the model.
        for name in (system.distribution, system.machine):
            self.common_words.update((name or "").lower().split())

    def command_rules(self) -> Iterator[Rule]:
        for line in sorted(filter(str.strip, self.kernels)):
            yield _whole(line, lambda match, hide: commands.of_kernel(match["it"], hide))
        for line in sorted(filter(str.strip, {*self.programs, *map(printable, self.programs)})):
            yield _whole(line, lambda match, hide: commands.of_program(match["it"], hide))

    def first_rules(self) -> Iterator[Rule]:
        """Gives the rules that must see the text before a pattern takes a part of the value."""
        for share in _longest_first(self.shares):
            folder = rf"(?<![\w.-]){re.escape(share)}"
            yield from names.home_rules(_clue(share), folder, has_owner=False)
        for home in _longest_first(self.homes):
            if home.count("/") > 1 and not re.fullmatch("(/var)?/home/[^/]+", home):
                parent, _, name = home.rpartition("/")
                folder = rf"{re.escape(parent)}/(?={re.escape(name)}(?![\w-]))"
                yield from names.home_rules(_clue(home), folder, has_owner=True)
        for serial in filter(_is_distinctive, _longest_first(self.serials)):
            yield _anywhere("serial", serial, serial)
        for uuid in filter(_is_distinctive, _longest_first(self.uuids)):
            yield _anywhere("uuid", uuid, uuid_digits(uuid))
        for secret in filter(_is_distinctive, _longest_first(self.secrets)):
            yield _anywhere("secret", secret, secret)

    def last_rules(self) -> Iterator[Rule]:
        for kind, values in (("device", self.devices), ("ssid", self.ssids)):
            for name in _longest_first(values):
                if not all(map(self._is_ambiguous, name.split())):
                    yield Rule(_clue(name), _as_word(name), as_kind(kind))
        full_names = _longest_first(self.hosts)
        short_names = {name.partition(".")[0] for name in full_names}
        domains = {name.partition(".")[2] for name in full_names if name.count(".") > 1}
        domains.update(domain for domain in self.domains if "." in domain)
        # Longest first across both kinds, since a host is often named after its user.
        users = _longest_first(form for name in self.users for form in _forms_of(name))
        for name in _longest_first({*short_names, *users}):
            if name in short_names:
                yield self._host_rule(name, [full for full in full_names if "." in full])
            if name in users:
                yield self._user_rule(name)
        for domain in _longest_first(domains):
            yield _anywhere("host", domain, domain)

    def _is_ambiguous(self, name: str) -> bool:
        stem = name.rstrip("0123456789-")
        return (
            len(name.encode(errors="replace")) < 3
            or name in self.common_words
            or (stem in self.common_words and len(name) - len(stem) == 1)
            or bool(re.fullmatch(f"{HEX}{{1,8}}", name))
        )

    def _host_rule(self, name: str, full_names: list[str]) -> Rule:
        spelt = _spellings(name)
        if self._is_ambiguous(name):
            own = [re.escape(full) for full in full_names if full.startswith(f"{name}.")]
            qualified = "|".join([*own, rf"{spelt}\.(?:local|localdomain|lan|home)"])
            lead = rf"\bhost(?:name)?[ =:]{{1,2}}['\"]?|@|//|\d\d:\d\d:\d\d |\b(?={qualified})"
            pattern = rf"(?:{lead})(?P<it>{qualified}|{spelt})(?![\w-]|\.\w)"
        else:
            pattern = _as_word(name, _DOMAIN)
        return Rule(_clue(name), pattern, lambda match, hide: names.host(match["it"], hide))

    def _user_rule(self, name: str) -> Rule:
        if self._is_ambiguous(name):
            lead = (
                r"\b(?:user|login|owner|account)[ =:]{1,2}['\"]?|(?:password|publickey) for |~"
                r"|\b(?:welcome(?: back)?|hello|hi|dear|logged in as),? "
                r"|\b(?=(?-i:[A-Z])\w{1,32}['’]s (?-i:i?[A-Z]))"
            )
            if name in GIVEN_NAMES or (name.isalpha() and name not in self.common_words):
                # Not where it could begin a sentence or a label, as in "Max link rate".
                capital = re.escape(name.capitalize())
                lead += (
                    rf"|(?<![\w-])(?=(?-i:{capital}(?! \w|[:=])))|(?-i:(?<=[a-z] )(?={capital}))"
                )
            pattern = rf"(?:{lead})(?P<it>{_spellings(name)})(?![\w-])"
        else:
            pattern = _as_word(name)
        return Rule(_clue(name), pattern, lambda _, hide: names.user(name, hide))


def _longest_first(values: Iterable[str]) -> list[str]:
    cleaned = {value.strip().lower() for value in values} - {""}
    return sorted(cleaned, key=lambda value: (-len(value), value))


def _forms_of(name: str) -> Iterator[str]:
    """Gives a person's name and each part of it, with its accents composed, apart and dropped."""
    parts = re.split(r"[\s,()\"]+", name)
    if len(parts) > 1:
        parts += [piece for part in parts for piece in part.split("-")]
    for form in (name, *(part.strip(".") for part in parts if len(part.strip(".")) > 1)):
        apart = unicodedata.normalize("NFD", form)
        yield from (unicodedata.normalize("NFC", form), apart)
        yield "".join(letter for letter in apart if not unicodedata.combining(letter))


def _is_distinctive(value: str) -> bool:
    """Tells a real value from firmware's fillers, such as 00000001 and "Default string"."""
    return (
        len(set(value)) > 4
        and (any(map(str.isdigit, value)) or (len(value) > 7 and value.isalpha()))
        and value not in "0123456789abcdef"
        and (len(value) > 7 or not value.isdigit())
    )


def _clue(value: str) -> str:
    word = max(re.split(r"[\s_'’-]", value), key=len)
    return re.escape(word) + ("(?![a-z])" if len(word) < 5 else "")


def _spellings(value: str) -> str:
    """Gives a value as unit names, LVM and compositors each spell its spaces and hyphens."""
    words = (re.sub("['’]", "['’]", re.escape(word)) for word in re.split(r"[\s_-]", value))
    return r"(?:[ _]|--?|\\x2[d0])".join(words)


def _as_word(name: str, tail: str = "") -> str:
    # A short name could be a part of one of the kernel's symbols, so it must stand alone.
    if len(name) < 5 and name.isascii():
        return rf"(?:(?<!\w)|{AFTER_ESCAPE})(?P<it>{_spellings(name)}(?!\w){tail})"
    # A longer one also counts before a genitive's s, and within camel case.
    start = rf"(?:(?<![a-z])|{AFTER_ESCAPE}|(?-i:(?<=[a-z])(?=[A-Z])))"
    end = r"(?:(?=s?(?![a-z]))|(?-i:(?<=[a-z])(?=[A-Z])))"
    return rf"{start}(?P<it>{_spellings(name)}{end}{tail})"


def _whole(line: str, replace: Replace) -> Rule:
    clue = re.escape(max(line.lower().split(), key=len))
    return Rule(clue, rf"(?<!\S)(?P<it>{re.escape(line)})(?=\n|$)", replace)


def _anywhere(kind: str, value: str, key: str) -> Rule:
    pattern = rf"{WORD_START}(?P<it>{_spellings(value)})(?![a-z0-9])"
    return Rule(_clue(value), pattern, lambda _, hide: hide(kind, key))
