"""Hides MAC addresses, IP addresses and Wi-Fi names."""

import re
from ipaddress import IPv4Address, IPv6Address, IPv6Network

from .placeholders import Placeholders
from .rule import HEX, WORD_START, Match, Rule, before

_BYTE = f"{HEX}{HEX}"
_ASSIGNED_IPV6 = [IPv6Network(net) for net in ("2000::/3", "fc00::/7", "fe80::/9", "64:ff9b::/32")]

_SAYS_ADDRESS = re.compile(
    r"(?:(?<![a-z])(?:src|dst|[a-z]*addr(?:ess)?|ip(?:v4)?|inet|r?host|peer|gateway|gw|dns"
    r"|(?:name)?server|nfsroot|lease)[ =:'\"(\[]{1,3}|//|@)$"
)
_VERSION_WORD = (
    r"(?<![a-z])(?:v|ver|versions?|rev|revision|release|build|fw|firmware|ucode|microcode|v?bios"
    r"|agesa|nvm|driver\w*|vulkan|opengl|kernel|linux|mesa|llvm|guc|huc|gsc|dmc|smu"
    r"|ip block)(?![a-z])"
)
_MENTIONS_VERSION = re.compile(_VERSION_WORD)
_SAYS_VERSION = re.compile(rf"(?:{_VERSION_WORD}(?: \w+)?[ =:.'\"(\[]{{0,4}}|[a-z]-)$")
# The X server's version, and an Adreno's chip ID as msm and its crash dumps give it.
_SAYS_GRAPHICS = re.compile(
    r"(?:\bx server|xorg-server|xwayland|\*error\*|chip.?id:?|adreno(?: \w+)?|\.gpu:) \(?$"
    r"|(?:^|revision: )\d+ \($"
)
_FROM_A_GPU = re.compile(r"\[drm|\b(?:msm|adreno|amdgpu|i915|nouveau|nvrm)")
_HINTS_AT_ADDRESS = re.compile(r"\b(?:from|to|via|with|at|on|client|ping) $")
_PORT_OR_PREFIX = re.compile(r"[:/]\d| port ")
# The bus's number, before the ports of a USB device that is behind three hubs.
_USB_BUS = re.compile(r"(?<![\w.-])\d{1,2}-$")
_VERSION_SUFFIX = re.compile(r"[-+~][a-z]")


def _mac(match: Match, placeholders: Placeholders) -> str | None:
    digits = re.sub(r"\\x..|[^0-9a-f]", "", match["it"].lower())
    return None if digits in ("0" * 12, "f" * 12) else placeholders("mac", digits)


def _link_header(match: Match, placeholders: Placeholders) -> str:
    """Hides the two MACs in a firewall's link header, or the whole of a tunnel's longer one."""
    octets = match["it"].split(":")
    if len(octets) != 14:
        return placeholders("mac", "".join(octets))
    addresses = (placeholders("mac", "".join(octets[at : at + 6])) for at in (0, 6))
    return ":".join([*addresses, *octets[12:]])


def _ipv4(match: Match, placeholders: Placeholders) -> str | None:
    try:
        address = IPv4Address(match["it"])
    except ValueError:
        return None
    # Those that every machine has: "this network", loopback, multicast and netmasks.
    if address.packed[0] in (0, 127) or address.packed[0] >= 224 or _is_version(match, address):
        return None
    return placeholders("ip", str(address))


def _is_version(match: Match, address: IPv4Address) -> bool:
    """Tells a version or a USB port from an IPv4 address, by its context or else its numbers."""
    lead, octets = before(match, 60), address.packed
    if _USB_BUS.search(lead) and min(octets) > 0 and max(octets) < 32:
        return True
    if octets[:2] == bytes((192, 168)) or _PORT_OR_PREFIX.match(match.string, match.end()):
        return False
    if _SAYS_GRAPHICS.search(lead):
        return True
    if _SAYS_ADDRESS.search(lead):
        return False
    looks_like_version = max(octets) < 32
    if _HINTS_AT_ADDRESS.search(lead):
        return looks_like_version and bool(_MENTIONS_VERSION.search(lead))
    if _SAYS_VERSION.search(lead) or _VERSION_SUFFIX.match(match.string, match.end()):
        return True
    if _FROM_A_GPU.search(before(match, 200)):
        return True
    is_named_a_version = bool(_MENTIONS_VERSION.search(lead))
    return (looks_like_version or is_named_a_version) and not address.is_private


def _ipv6(match: Match, placeholders: Placeholders) -> str | None:
    text = match["it"]
    # A colon or a port may follow the address.
    for candidate in (text, text.rpartition(":")[0]):
        try:
            address = IPv6Address(candidate)
        except ValueError:
            continue
        if any(address in network for network in _ASSIGNED_IPV6):
            return placeholders("ip", str(address)) + text[len(candidate) :]
    return None


def _ssid(match: Match, placeholders: Placeholders) -> str | None:
    # An Arm IOMMU's faults have a numeric "substream ID" of the same name, and sound cards a
    # "subsystem ID".
    if re.match(r"(?:0x[0-9a-f]+|\d{1,3}|[0-9a-f]{4}:?[0-9a-f]{4})\b", match["it"], re.IGNORECASE):
        return None
    return placeholders("ssid", match["it"])


def _six_bytes(separator: str) -> Rule:
    """Makes a rule for a MAC address of exactly six bytes. A longer run is a payload."""
    return Rule(
        f"{separator}{_BYTE}" * 3 + separator,
        rf"{WORD_START}(?<!\b{_BYTE}{separator})"
        rf"(?P<it>{_BYTE}(?:{separator}{_BYTE}){{5}})(?![a-z0-9]|{separator}{_BYTE}\b)",
        _mac,
    )


RULES = (
    Rule("mac=", rf"mac=(?P<it>{_BYTE}(?::{_BYTE}){{6,}})", _link_header),
    Rule(
        f"::(?<={HEX}::) :{HEX}{{1,4}}:{HEX}{{1,4}}:{HEX}{{1,4}}:",
        rf"{WORD_START}(?P<it>(?:[23f]{HEX}{{3}}|0{{0,2}}64)(?::{HEX}{{0,4}}){{2,8}})(?![a-z0-9])",
        _ipv6,
    ),
    _six_bytes(":"),
    _six_bytes("-"),
    # PXE puts the type of the link first.
    Rule("bootif=", rf"bootif=01-(?P<it>{_BYTE}(?:-{_BYTE}){{5}})", _mac),
    # BlueZ's object paths, the sound servers' nodes, and unit names.
    Rule(
        rf"_{_BYTE}_{_BYTE}_{_BYTE}_ \\x3a",
        rf"(?P<it>{_BYTE}(?:(?:_|\\x3a){_BYTE}){{5}})(?![a-z0-9])",
        _mac,
    ),
    Rule(
        rf"\.{HEX}{{4}}\.{HEX}{{4}}",
        rf"(?<![\w.:])(?P<it>{HEX}{{4}}\.{HEX}{{4}}\.{HEX}{{4}})(?!\w|\.\w)",
        _mac,
    ),
    Rule(f"x(?<=enx|wlx|wwx){_BYTE}", rf"(?:enx|wlx|wwx)(?P<it>{HEX}{{12}})(?!{HEX})", _mac),
    Rule(
        "mac ssid hwaddr ether",
        r"(?<![a-z])(?:mac|bssid|hwaddr|ether(?:net)?)(?:[ _-]?addr(?:ess)?)?[ =:]{1,3}(?:0x)?"
        rf"(?P<it>{HEX}{{12}}|{_BYTE}(?: {_BYTE}){{5}}|{HEX}{HEX}?(?::{HEX}{HEX}?){{5}})(?!:?\w)",
        _mac,
    ),
    Rule(
        r"\.\d{1,3}\.\d{1,3}\.\d",
        rf"{WORD_START}(?<![a-z0-9]\.)(?P<it>\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?![a-z0-9]|\.\d)",
        _ipv4,
    ),
    Rule(
        r"ssid point\b wireless",
        r"(?:(?<![a-z])e?ssid(?:' value)?|access point|wireless network)[ =:]{0,3}"
        r"(?P<quote>['\"])(?P<it>[^<\n].{0,127}?)(?=(?P=quote)(?!\w))",
        _ssid,
    ),
    # Unquoted, a name can hold anything, so it is taken to end at the next field.
    Rule(
        "ssid",
        r"(?<![a-z])e?ssid(?: ?[=:] ?| )"
        r"(?P<it>[^\s'\"<=:,][^\n]{0,127}?)(?=\n|$|,? \w{1,20}[=:])",
        _ssid,
    ),
)
