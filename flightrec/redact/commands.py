"""Hides values in kernel and program command lines, where any can be a password or a name."""

import re

from .placeholders import Placeholders
from .rule import Match, Rule

_OPTION = re.compile(r"-[A-Za-z]|-[a-z]{2,3}|--[a-z][A-Za-z-]{0,40}\d?|--")
# The name of a conformance test is how a maintainer repeats the hang.
_TEST_CASE = re.compile(r"(?:dEQP|KHR)-[\w.*-]+")
_GRAPHICS_OPTION = re.compile(
    r"--(?:backend|renderer|drm-device|type|use-gl|use-angle|ozone-platform|vo|hwdec|gpu-api)"
    r"=[\w.-]{1,32}"
)

_PARAMETER = re.compile(r"(?<![^\s\"'])(?P<key>[\w./-]++)=(?P<value>\"[^\"]*\"|[^\s\"]+)")
# Parameters that bear on graphics, and those whose values the other rules know how to hide.
_KEPT_KEY = re.compile(
    r"(?:drm|amdgpu|radeon|i915|xe|nouveau|nvidia|nvreg|msm|vc4|v3d|pan[a-z]+|virtio|vmwgfx|ttm"
    r"|gpu|video|vga|fb|[a-z]+fb|acpi|pci|vfio|intel|amd|iommu|cma|mem|snd|usb|thunderbolt"
    r"|console|early|log|dyndbg|trace|ftrace|crashkernel|hugepage|isolcpus|nohz|rcu|cpu|clock"
    r"|boot_image|init|rootf|resume|uuid|luks\.(?:uuid|name)|blacklist|module|modprobe|driver"
    r"|vt\.|vconsole|locale|lang|zswap|ramoops|plymouth|nova|simpledrm|evdi|lsm|mitigations"
    r"|systemd\.(?:unit|mask|wants|log_)|--)[\w.-]*|.*\.dyndbg|root",
    re.IGNORECASE,
)
_PERSONAL_KEY = re.compile(r".*(?:user|name|host|login|domain|ssid|label|mail|server|pw|pin)")
_PLAIN_VALUE = re.compile(r"(?:(?:0x[0-9a-fA-F]{1,12}|\d{1,10}[KMG]?|[a-z_]{1,16}|[YN])\b[,:-]?)+")
_REMOTE_ROOT = re.compile(r"(?:nfs4?|cifs|iscsi|nbd|fcoe|sshfs):|[\w.-]+:/(?!/)|LABEL=")


def of_program(command: str, placeholders: Placeholders) -> str:
    """Hides a command's values, and keeps the program and the names of its options."""
    shown: list[str] = []
    values: list[str] = []

    def end_values() -> None:
        if values:
            shown.append(placeholders("argument", " ".join(values)))
            values.clear()

    for number, word in enumerate(command.split()):
        name, equals, value = word.partition("=")
        is_program = not number and not equals
        if is_program or _TEST_CASE.fullmatch(value or name) or _GRAPHICS_OPTION.fullmatch(word):
            end_values()
            shown.append(word)
        elif _OPTION.fullmatch(name):
            end_values()
            shown.append(name + equals + (value and placeholders("argument", value)))
        else:
            values.append(word)
    end_values()
    return " ".join(shown)


def of_kernel(command: str, placeholders: Placeholders) -> str:
    """Hides kernel parameters' values, except those on graphics and plain words or numbers."""

    def parameter(match: Match) -> str:
        key, value = match["key"].removeprefix("rd."), match["value"]
        if _KEPT_KEY.fullmatch(key):
            is_kept = key != "root" or not _REMOTE_ROOT.match(value)
        else:
            is_plain = len(value) < 100 and _PLAIN_VALUE.fullmatch(value)
            is_kept = bool(is_plain) and not _PERSONAL_KEY.fullmatch(key.lower())
        return match[0] if is_kept else f"{match['key']}={placeholders('argument', value)}"

    return _PARAMETER.sub(parameter, command)


def _program(match: Match, placeholders: Placeholders) -> str:
    command = match["it"].rstrip()
    opener = match["opener"] or match.groupdict().get("quote") or ""
    closer = {"(": ")", "'": "'", '"': '"', "[": "]"}.get(opener, "")
    rest = closer if command.endswith(closer) else ""
    return of_program(command.removesuffix(rest), placeholders) + rest


RULES = (
    # msm and etnaviv.
    Rule("offending", r"offending task: .{0,64}? (?P<opener>\()(?P<it>.+)", _program),
    Rule(
        r"cmdline command\b cmd\b argv proctitle exec spawn launching",
        r"(?:(?<![\w/.-])(?:(?:cmdline|(?<!NULL )argv|proctitle|ExecStart)['\"]?(?:=|: )"
        r"|(?-i:COMMAND=|CMD (?=\())|(?:executing|spawning|launching)(?: command)?:? (?=['\"/~])"
        r"|(?:execute|spawn|launch|run)(?: (?:command|child process))?:? (?=['\"]))"
        r"|(?:LOG|DEBUG|executor|\.c:\d{1,5}) ?\]:? (?-i:Executing|Spawning) (?!\S*:)"
        r"|command:? (?P<quote>['\"])?(?=exec))"
        r"(?!BOOT_IMAGE)(?P<opener>['\"(\[])?(?:exec(?:_always)? (?:--no-startup-id )?)?(?P<it>.+)",
        _program,
    ),
    Rule(
        r"\bline:",
        r"(?<!kernel )command line: (?=/(?:usr|bin|opt|app|home|nix|snap|var)/)"
        r"(?P<opener>)(?P<it>.+)",
        _program,
    ),
    # systemd describes a transient unit by its command.
    Rule(
        "started starting stopped stopping",
        r"(?-i:\b(?:Start|Stopp)(?:ed|ing)) (?:\S{1,256} - )?(?:\[systemd-run\] )?"
        r"(?P<opener>)(?P<it>/.+)",
        _program,
    ),
    Rule(
        r"\bline\b boot_image= bootargs",
        r"(?:command line(?:: | parameters \")|bootargs[=:] ?|(?=BOOT_IMAGE=))(?P<it>.+)",
        lambda match, placeholders: of_kernel(match["it"], placeholders),
    ),
)
