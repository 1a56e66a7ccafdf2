"""Adds to the kernel's taint what its log shows later, as an unclean boot's record can be stale."""

import re
from collections.abc import Iterable
from dataclasses import replace

from ..model import Entry
from ..model.system import System

_MODULE = re.compile(r"([\w-]{1,60}): .{0,100}\b(?:taints|tainting) kernel")
_FLAGS = re.compile(r"CPU: .{0,120}? Tainted: ([A-Z ]{1,24}?) +\d")


def with_later_taint(system: System, warnings: Iterable[Entry]) -> System:
    if system.taint is None:
        return system
    flags = system.taint.partition(" ")[0]
    later: dict[str, None] = {}
    for text in (line.text for line in warnings if "aint" in line.text):
        if (match := _MODULE.match(text)) and f" {match[1]}(" not in system.taint:
            later[f"the module {match[1]}"] = None
        elif match := _FLAGS.match(text):
            # G only says that no module is proprietary.
            later |= {flag: None for flag in match[1] if flag not in f"G {flags}"}
    if not later:
        return system
    then = system.taint or "none"
    return replace(system, taint=f"{then} when it was read; the log then adds {', '.join(later)}")
