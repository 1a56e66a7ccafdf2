"""Tells a log from other files, so that "no incident" is never said of something unread."""

import re

from ...errors import FlightrecError
from .headers import MARGIN

_LOG_LINE = re.compile(
    rf"""^{MARGIN}(?:
        (?:<\d{{1,3}}>\ ?|[a-z0-9]{{3,8}}\ *:[a-z]{{3,6}}\ *:\ )?\[[ +<]*\d+[.,]\d{{6}}[] >]
      | <\d{{1,3}}>[\w\[ ][ -~]{{12}}
      | kern\ +:[a-z]+\ *:
      | \d{{1,3}},\d+,\d+,[-c+][^;\n]*;
      | \[[^]\n]{{0,40}}\d\ \d\d:\d\d(?::\d\d\ \d{{4}})?(?:\]\x20|\ <\ *\d+[.,]\d{{6}}>\])
      | \d{{4}}-\d\d-\d\dT[\d:]{{8}},\d{{6}}
      | [^\n]{{0,40}}(?:\d\d:\d\d:\d\d|\d{{10}}\.\d{{6}})\S*
        \ (?:(?:\S+\ ){{0,3}}(?:kernel|\S+\[\d+\])|[\w.-]+\ [a-z][\w.-]+):\x20
      | (?:\S+\ )?kernel:\ \D
      | [\w-]+\ (?:[0-9a-f]{{4}}:[0-9a-f]{{2}}:[0-9a-f]{{2}}\.\d|[0-9a-f]{{6,}}\.[\w-]+
                  |\d+-[\d.:]+|[a-z]+\d+|\([a-z]+[\w-]*\d\))(?:\ \w+)?:\x20
      | (?:ACPI|Bluetooth|NVRM|PM|amdgpu|audit|(?:ata|eth|wl)[a-z]*\d[\w.]*):\x20
      | \[drm[]:] | Linux\ version\ \d | Kernel\ panic\ - | Call\ Trace: | --\ No\ entries\ --
      | flightrec\ report:\  | \{{"notice":\x20
    )""",
    re.VERBOSE | re.MULTILINE,
)
_JOURNAL_FIELDS = re.compile(r'^ *_TRANSPORT=\w+$|"__CURSOR" ?:', re.MULTILINE)
_REMEDY = (
    "Give the output of `dmesg` or `journalctl -k`, a syslog file, a flightrec report, or an "
    "i915, xe, amdgpu or msm crash dump from its first line."
)


def is_log(chunk: str, name: str) -> bool:
    if _JOURNAL_FIELDS.search(chunk):
        raise FlightrecError(
            f"{name} is a journal in JSON, export or verbose form",
            "Save it again with `journalctl -o short-precise`.",
        )
    return bool(_LOG_LINE.search(chunk))


def no_log(name: str, is_empty: bool) -> FlightrecError:
    if is_empty:
        return FlightrecError(f"{name} is empty", f"{_REMEDY} Reading the log may need sudo.")
    return FlightrecError(f"{name} is not a kernel log: no line of it looks like one", _REMEDY)
