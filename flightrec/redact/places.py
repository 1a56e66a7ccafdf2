"""Hides URLs, servers and their shares."""

import re

from . import names
from .placeholders import Placeholders
from .rule import NO_PLACEHOLDER, Match, Rule, as_kind

# Where drivers, compositors and distributions send people to read more or to report a bug.
_PUBLIC = re.compile(
    r"(?:(?:[\w-]+\.){0,3}(?:(?:freedesktop|kernel|x|kde|gnome|mesa3d|khronos|debian|archlinux"
    r"|fedoraproject|opensuse|gentoo|llvm|01|hyprland|swaywm|gnu|python)\.org"
    r"|(?:ubuntu|redhat|nvidia|amd|intel|suse)\.com|launchpad\.net|systemd\.io|hypr\.land)"
    r"|github\.com/(?:swaywm|hyprwm|ValveSoftware|NVIDIA|intel|ROCm|systemd|iovisor|pop-os))"
    r"(?:/[\w./#+-]*(?:\?(?:product|id)=\w+)?)?"
)
_LOCAL_SCHEMES = r"(?:resource|qrc|chrome|image|file|unix)://"
_TEXT = r"[^\s\"<>]"
_DOTTED = r"[a-z][\w-]{0,62}(?:\.[\w-]{1,62}){0,8}"
_NO_SERVER = re.compile(rf"(?:org|com|net|io|rc)\..*|.*\.(?:{names.SUFFIXES}|js|c|cpp|bin|rs)")


def _url(match: Match, placeholders: Placeholders) -> str | None:
    place = match["it"].rstrip(".,;:!?')]")
    if not place or _PUBLIC.fullmatch(place):
        return None
    return placeholders("url", place) + match["it"][len(place) :]


def _server(match: Match, placeholders: Placeholders) -> str | None:
    name = match["it"].lower()
    is_kept = _NO_SERVER.fullmatch(name) or _PUBLIC.fullmatch(name)
    return None if is_kept else names.host(match["it"], placeholders)


RULES = (
    # All that follows the scheme goes: the login, the server, the path and the query.
    Rule(
        "://",
        rf"(?<![a-z0-9+])(?!{_LOCAL_SCHEMES})[a-z][a-z0-9+]{{1,15}}://(?P<it>(?!/){_TEXT}+)",
        _url,
    ),
    Rule("file://[^/]", rf"file://(?P<it>(?!/){_TEXT}+)", _url),
    # Windows shares, and NFS exports. Boot loaders double the slashes of local paths too.
    Rule(
        r"//\w \\\\\w",
        r"(?<![\w:/\\.)])(?<!boot_image=)(?<!initrd=)"
        rf"(?://|\\\\(?:\\\\)?)(?P<it>\w[\w.-]{{1,254}}[/\\]{_TEXT}+)",
        _url,
    ),
    Rule(
        r":/\w",
        r"(?<![^\s='\"(])(?!(?:file|qrc|unix|sysfs|path|fd|dev\w*):)"
        r"(?P<it>\w[\w.@-]{1,254}:/(?!(?:dev|sys|proc|usr|run|tmp|lib\d*|org)/)\w[^\s\"<>:]*)",
        _url,
    ),
    # GVfs names a mount after its server, share and user, or after a phone's serial number.
    Rule(
        "gvfs/ /doc/ kio-fuse",
        r"(?:/\.?gvfs|/run/user/\d+/(?:doc|kio-fuse[\w-]*))/(?P<it>[^\"<\n]{1,1024}?)"
        r"(?=: |['\"](?!\w)|(?m:$))",
        as_kind("path"),
    ),
    Rule(r"qn\.", r"\b[in]qn\.(?P<it>\d{4}-\d\d\.[^\s\"'<>,]+)", as_kind("serial")),
    Rule(
        r"\bserver\b \bhost\b \bconnect(?:ing|ed|ion)?\b resolv lookup \bdomain\b",
        r"\b(?:server|host|domain|connect(?:ing|ed|ion)? to|resolv(?:e|ing)|lookup(?: of| for)?)"
        rf"[ =:]{{1,2}}['\"“]?{NO_PLACEHOLDER}(?P<it>{_DOTTED}\.[a-z]{{2,12}})(?![\w(-]|\.\w)",
        _server,
    ),
    Rule(
        r"\.(?:local|lan|internal|corp|home|fritz\.box)\b",
        rf"(?<![\w./@-])(?P<it>{_DOTTED}\.(?:local|lan|internal|corp|home\.arpa|fritz\.box))"
        r"(?![\w-]|\.\w)",
        _server,
    ),
)
