"""Hides a monitor's serial number where a compositor puts it, unlabelled, after the model.

This is for monitors whose EDID the report does not have.
"""

import re

from .placeholders import Placeholders
from .rule import HEX, Match, Rule, around, before

_COMPANY = r"inc|ltd|company|corp|corporation|electronics|technologies|limited|gmbh|america|co"
_BRAND = (
    r"dell|samsung|lg|aoc|bnq|benq|acer|asus|hp|hewlett|lenovo|philips|viewsonic|iiyama|eizo|nec"
    r"|msi|microstep|gigabyte|sony|apple|huawei|xiaomi|unknown"
)
_CONNECTOR = r"(?:e?dp|hdmi|dvi|vga|lvds|dsi)-"
_MAKE_AND_MODEL = re.compile(rf"\b(?:{_COMPANY}|{_BRAND})\b\.?[ -](?P<model>[^,:'\"=]{{1,48}})$")
_LAST_IS_MAKE = re.compile(rf"\b(?:{_COMPANY})\b\.?.$")
_ABOUT_A_MONITOR = re.compile(rf"output|monitor|desc|head|display|screen|xrandr|edid|{_CONNECTOR}")
_FROM_A_DRIVER = re.compile(r"\[drm|hardware name|dmi:")


def _serial(match: Match, placeholders: Placeholders) -> str | None:
    word, lead, line = match["it"], before(match, 80), around(match, 200)
    if not re.search(r"[1-9]", word) or re.fullmatch(r"\d+x\d+\w?", word):
        return None
    if _LAST_IS_MAKE.search(lead) or _FROM_A_DRIVER.search(line):
        return None
    described = _MAKE_AND_MODEL.search(lead)
    if match["port"]:
        # wlroots: make, model, serial number and connector.
        is_serial = word.startswith("0x") or len(lead.split()) > 1
        model = " ".join(lead.split()[-2:])
    elif lead.endswith("/") and not described:
        # KWin: the model, a slash and the serial number.
        is_serial = bool(re.search(r"['\"][^/'\"]{2,40}/$", lead))
        model = ""
    else:
        is_serial, model = bool(described), described["model"] if described else ""
    # Some monitors have no serial number, and then the last word is the model's.
    follows_model = len(word) > 9 or lead.endswith("/") or re.search(r"\d", model)
    if is_serial and follows_model and _ABOUT_A_MONITOR.search(line):
        return placeholders("serial", word)
    return None


def _listed(match: Match, placeholders: Placeholders) -> str | None:
    return placeholders("serial", match["it"]) if re.search(r"[1-9]", match["it"]) else None


RULES = (
    # Mutter and KWin list the vendor's code, the model and the serial number.
    Rule(
        r"'[a-z]{3}' \"[a-z]{3}\"",
        r"(?-i:['\"][A-Z]{3}['\"]),? ['\"][^'\"\n]{1,32}['\"],? ['\"](?P<it>#?\w{5,14})(?=['\"])",
        _listed,
    ),
    Rule(
        r"\boutput\b \bmonitor\b \bdesc(?:ription)?\b \bhead\b(?!-) \bdisplay\b screen xrandr kwin"
        r" \bedid\b [('\"]e?(?:dp|hdmi|dvi|vga)-",
        rf"(?<=[\w.)][ /-])(?P<it>(?-i:0x{HEX}{{8}}|0x[0-9A-F]{{8}}|[A-Z0-9]{{5,14}}|#\S{{8,12}}))"
        rf"(?=(?P<port> \({_CONNECTOR})|['\",)\]]|(?m:$)| (?-i:[a-z(]))",
        _serial,
    ),
)
