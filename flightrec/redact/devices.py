"""Hides the names of USB, Bluetooth and input devices, which people name after themselves."""

import re

from . import names
from .placeholders import Placeholders
from .rule import NO_PLACEHOLDER, Match, Rule
from .vocabulary import COMMON_WORDS, GIVEN_NAMES

# These come with the machine, and some have a part in suspend, backlight or HDMI audio.
_BUILT_IN = re.compile(
    r"Video Bus|(?:Power|Sleep) Button|Lid Switch|PC Speaker|AT Translated .*|HDA? ?-?(?:Audio)? .*"
    r"|(?:vc4-|dw_|sof-hda-dsp )?(?:HDMI|DP)\b.*",
    re.IGNORECASE,
)
_NAME = rf"{NO_PLACEHOLDER}(?P<it>.{{1,256}}"
_GADGETS = (
    r"iphone|ipad|ipod|imac|macbook|airpods|beats|buds|galaxy|pixel|phone|watch|tablet|trackpad"
    r"|mouse|keyboard|headphones|headset|speaker|laptop|controller|stick|drive|pad|bose|jabra"
)


def _device(match: Match, placeholders: Placeholders) -> str | None:
    return None if _BUILT_IN.fullmatch(match["it"]) else placeholders("device", match["it"])


def _owner(match: Match, placeholders: Placeholders) -> str | None:
    name = match["it"]
    is_word = name.lower() in COMMON_WORDS - GIVEN_NAMES or not name[0].isupper()
    return None if is_word else names.user(name, placeholders)


RULES = (
    # The kernel.
    Rule("product: manufacturer:", rf"usb \d[\d.-]*: (?:Product|Manufacturer): {_NAME})", _device),
    Rule(
        "/devices/",
        rf"\b(?:input|rc\d+): {_NAME})(?= as /devices/(?:virtual|\S{{0,256}}/(?:usb\d|bluetooth)))",
        _device,
    ),
    Rule(
        r"\bhid\b",
        rf"(?:USB|BLUETOOTH|VIRTUAL) HID v[\w.]+ [\w -]{{1,32}}\[{_NAME})(?=\])",
        _device,
    ),
    Rule("uvc", rf"Found UVC [\d.]+ device {_NAME})(?= \(\w{{4}}:)", _device),
    # Sound servers name a card after its maker, model and serial number.
    Rule(r"\.usb-", r"\balsa_\w+\.usb-(?P<it>[^\s'\"<]{1,256}?)(?=-\d\d\b)", _device),
    # Xorg.
    Rule(
        "udev: input",
        r"(?:config/udev: (?:Adding input|removing) device |Using input driver '\w+' for '"
        rf"|Adding extended input device \"){_NAME}?)(?= \(/dev/|\" \(type|'?(?m:$))",
        _device,
    ),
    Rule(
        r"\((?:\*\*|ii|ww|ee)\)",
        rf"\((?:\*\*|II|WW|EE)\) (?:(?:libinput|evdev|synaptics): |(?=.{{1,256}}: "
        r"(?:Applying InputClass|always reports core|\(accel\)|Device: \"/dev/input)))"
        rf"{_NAME}?)(?=: )",
        _device,
    ),
    # libinput, and the compositors that use it.
    Rule(r"event\d", rf"\bevent\d+ {{1,3}}- {_NAME}?)(?=: )", _device),
    Rule("libinput:", rf"libinput: New device {_NAME})(?=: \d+-\d+)", _device),
    Rule("libinput", rf"libinput/\w+\.c:\d+\] (?:Add|Remov)(?:ing|ed) {_NAME})", _device),
    Rule(
        r":(?<=\d:)\d+:[^\d\s]",
        r"(?<![\w:.])\d{1,5}:\d{1,5}:(?P<it>(?-i:[A-Z]|[^\0-~])\S{0,128}_\S{0,128}\w)",
        _device,
    ),
    Rule(
        r"\bdevice\b keyboard pointer",
        r"\b(?:(?:input|bluetooth|audio|usb|configuring|adding|added|removing|removed|new) "
        rf"(?:device|keyboard|pointer)):? (?P<quote>['\"])(?!/dev/|\d+:\d+:){_NAME})(?=(?P=quote))",
        _device,
    ),
    # Anywhere else, the owner's name at least.
    Rule(
        r"'s ’s s' s’ \\x99",
        r"(?<![^\W_])(?P<it>[^\W\d_]{2,32})"
        rf"(?=(?:['’]|\\xe2\\x80\\x99)s?[ _]{{1,4}}"
        rf"(?:[^\W_]{{1,16}}[ _]{{1,4}}){{0,2}}(?:{_GADGETS}))",
        _owner,
    ),
    Rule(
        r"\bde\b \bvon\b \bvan\b \bdi\b",
        rf"(?:{_GADGETS})(?: Pro| Max)? (?:de|von|van|di) (?P<it>[^\W\d_]{{2,32}})",
        _owner,
    ),
)
