"""Hides UUIDs and serial numbers."""

import re

from .placeholders import Placeholders
from .rule import HEX, WORD_START, Match, Rule, as_kind

_DASH = r"(?:[-_]|\\{1,2}x2d)"
_SERIAL_LABEL = (
    r"(?:serial[ _-]?(?:number|num|no\.?|short)|(?:product|board|chassis|id|disk|monitor)_serial"
    r"|(?<=\w\.)serial(?==)"
    r"|(?<![\w.])(?:(?P<bare>serial)|iserial|s/n|sn|uniq|[ab]ksv|wwn|wwid|service tag)"
    r"|unique[ _]id|asset[ _]tag)"
)
# No number at all, a root hub's bus address, or the UART driver's greeting.
_NO_SERIAL = re.compile(
    r"(?:0x)?0+|\w{4}:\w\w:\w\w\.\d|[0-9a-f]+\.usb\w*|[\w-]+hcd[\w.]*|8250/16550"
    r"|unknown|none|n/a|\(?null\)?",
    re.IGNORECASE,
)


def uuid_digits(text: str) -> str:
    return re.sub(r"\\+x2d|^0x|[-_ :]", "", text.lower())


def _uuid(match: Match, placeholders: Placeholders) -> str | None:
    digits = uuid_digits(match["it"])
    return placeholders("uuid", digits) if len(set(digits)) > 1 or digits[0] not in "0f" else None


def _plain_uuid(match: Match, placeholders: Placeholders) -> str | None:
    """Hides 32 hex digits, unless so few differ that they are likely a 128-bit mask."""
    return _uuid(match, placeholders) if len(set(match["it"])) > 5 else None


def _whole_serial(match: Match, placeholders: Placeholders) -> str | None:
    return None if _NO_SERIAL.fullmatch(match["it"]) else placeholders("serial", match["it"])


def _labelled_serial(match: Match, placeholders: Placeholders) -> str | None:
    value = match["it"]
    if not re.search(r"\d", value) and not (value.isupper() and len(value) > 5):
        return None
    # Wayland and X number their requests, and USB gives the index of a device's string.
    if value.isdecimal() and len(value) < (7 if match["bare"] and "#" not in match[0] else 4):
        return None
    if len(value) < 4 or _NO_SERIAL.fullmatch(value) or value.startswith("tty"):
        return None
    # amdgpu prints in hex the number that the DRM core prints in decimal.
    if match[0].startswith("serial_number = ") and re.fullmatch("[0-9A-F]{1,8}", value):
        value = str(int(value, 16))
    return placeholders("serial", value)


RULES = (
    Rule(
        rf"-{HEX}{{4}}-{HEX}{{4}}- _{HEX}{{4}}_{HEX}{{4}}_ \\x2d",
        rf"(?P<it>{HEX}{{8}}(?:{_DASH}{HEX}{{4}}){{3}}{_DASH}"
        rf"(?:{HEX}{{12}}|{HEX}{{4}}-{HEX}{{8}}))",
        _uuid,
    ),
    # FAT, NTFS, MBR and LVM have forms of their own.
    Rule(
        "uid",
        rf"[ug]uid[ =:/'\"-]{{1,3}}(?P<it>{HEX}{{2}}(?:[ :]{HEX}{{2}}){{15}}"
        rf"|\w{{6}}(?:-\w{{4}}){{5}}-\w{{6}}|(?:0x)?{HEX}{{8,32}}(?:{_DASH}{HEX}{{2,16}}){{0,4}}"
        rf"|{HEX}{{4}}{_DASH}{HEX}{{4}})(?![a-z0-9])",
        _uuid,
    ),
    Rule(
        "00ffffffffffff00",
        rf"00ffffffffffff00(?P<it>{HEX}{{16,}}(?:\n[ \t]{{0,16}}{HEX}{{32,}})*)",
        as_kind("edid"),
    ),
    # The machine ID and the boot ID, as systemd writes them.
    Rule(f"{HEX}{HEX}{{31}}", rf"{WORD_START}(?P<it>{HEX}{{32}})(?![a-z0-9])", _plain_uuid),
    Rule("serial", r"(?:SerialNumber|\): Serial No): (?P<it>[^\s<](?:.*\S)?)", _whole_serial),
    Rule("<serial>", r"<serial>(?P<it>[^<\n]{1,64})(?=</)", _whole_serial),
    Rule(
        "serial",
        r"serial(?:[ _]?number)?['\"]?[ =:(]{1,3}['\"](?P<it>[^'\"<\n]{1,64})(?=['\"])",
        _whole_serial,
    ),
    Rule(
        r"serial s/n sn\b uniq ksv ww[ni] tag\b asset",
        rf"{_SERIAL_LABEL}(?![a-z]|\d/)[ \t]{{0,24}}(?:#?[=:]|#|is )?[ \t]{{0,24}}"
        r"(?P<it>#?[a-z0-9](?:[\w./:-]{0,126}[a-z0-9])?)",
        _labelled_serial,
    ),
    Rule(
        r"by-id/ \\x2did-",
        r"(?:by-id/|\\x2did-)(?P<it>[\w:.+\\-]+?)(?=\.device|[:.]?(?![\w:.+\\-]))",
        as_kind("serial"),
    ),
    # Thunderbolt's, which is longer than any user's ID.
    Rule(r"\buid\b", rf"\buid[ =:]{{1,3}}(?P<it>(?:0x)?{HEX}{{11,16}})\b", _whole_serial),
    Rule(r"eui\. naa\.", rf"\b(?:eui|naa)\.(?P<it>{HEX}{{16,}})", as_kind("serial")),
)
