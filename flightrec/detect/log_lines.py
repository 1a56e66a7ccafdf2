"""Finds signals in the kernel's log lines. Ring messages never come here."""

import functools
import re

from .. import drivers
from ..drivers import usual_name
from ..drivers.common import drm
from ..drivers.common.rule import Rule
from ..model.signals import Signal, culprit

# All that dev_printk(), DRM and the drivers put before a message.
_PREFIXES = re.compile(
    r"""
    (?: (?:\[drm\]\ (?=nouveau\ ))?
        (?P<driver>[\w-]+)\ (?P<device>(?:(?<=drm\ )|(?=\S*\d))[\w:.@-]+):\x20
      | (?P<nouveau>nouveau)\ [E!]\[\ *\S+?\](?:\[(?P<nouveau_device>[\w:.]+)\])?\x20
      | drm/(?P<i915>i915):\x20
    )?
    (?: (?P<amdgpu>amdgpu):\x20
      | (?P<drm>\[drm(?P<caller>:[\w.:]+(?:\ \[(?P<module>\w+)\])?)?\])\x20
      | (?P<error>\*ERROR\*\ |(?P<dpu>\[dpu\ error\])
                 |(?<=\]\ )_?ERROR_?\ )  # Markdown eats the stars.
      | (?:Tile\d+|GT\d+|GUC|CT):\x20
      | \x20
    )*
    """,
    re.VERBOSE,
)


@functools.cache
def _buses() -> dict[str, str | None]:
    """Gives the driver that each bus stands for, as DRM can log under a device's bus's name."""
    of_drivers = {bus: name for name, driver in drivers.known().items() for bus in driver.buses}
    return dict.fromkeys(("pci", "platform", "usb")) | of_drivers


def signal_in(text: str, time: int) -> Signal | None:
    prefixes = _PREFIXES.match(text)
    assert prefixes, "every part is optional"
    # A saved log may have lost its levels, but only debug lines name a caller and no error.
    if prefixes["caller"] and not prefixes["error"]:
        return None
    named = _driver_in(prefixes)
    is_gpu = named in drivers.known() or (named or "").endswith("drm")
    if named and not is_gpu and not prefixes["drm"]:
        return None
    table = named if named is None or named in drivers.known() else "any other"
    for owner, pattern, rule in _rules_for(table):
        if match := pattern.match(text, prefixes.end()):
            device = prefixes["device"] or prefixes["nouveau_device"]
            return _signal(rule, match, time, named or owner, device)
    return None


def _driver_in(prefixes: re.Match[str]) -> str | None:
    driver, module = usual_name(prefixes["driver"]), usual_name(prefixes["module"])
    if module in drivers.known():
        return module
    if driver:
        return _buses().get(driver, driver) if prefixes["drm"] else driver
    if module and not module.startswith("drm"):
        return module
    if prefixes["dpu"]:
        return "msm"
    return prefixes["amdgpu"] or prefixes["nouveau"] or prefixes["i915"]


@functools.cache
def _rules_for(driver: str | None) -> list[tuple[str | None, re.Pattern[str], Rule]]:
    """Compiles a driver's rules when they are first needed, as a machine has few drivers."""
    rules: list[tuple[str | None, Rule]]
    if driver:
        rules = [(None, rule) for rule in drivers.named(driver).rules + drm.SLEEP_RULES]
    else:
        rules = [(name, r) for name, d in drivers.known().items() for r in d.rules if r.unprefixed]
    rules += [(None, rule) for rule in drm.DRM_RULES]
    return [(owner, re.compile(rule.pattern), rule) for owner, rule in rules]


def _signal(
    rule: Rule, match: re.Match[str], time: int, driver: str | None, device: str | None
) -> Signal:
    groups = match.groupdict()
    words = match.groupdict("")
    process, pid = culprit(groups.get("process"), groups.get("pid"))
    failure = rule.failure.format_map(words).strip("-")
    if not device and groups.get("device"):
        device = rule.device_name(groups["device"])
    return Signal(
        time=time,
        kind=rule.kind,
        weight=rule.weight,
        text=match.string[match.pos :],
        failure=failure,
        driver=driver or groups.get("driver"),
        device=device,
        process=process,
        pid=pid,
        outcome=rule.outcome and rule.outcome._replace(text=rule.outcome.text.format_map(words)),
        is_glitch=rule.is_glitch,
        series=None if rule.repeats else f"{failure} {rule.pattern}",
        certainty=rule.certainty,
        tolerated=rule.tolerated,
    )


def is_of_gpu(text: str) -> bool:
    prefixes = _PREFIXES.match(text)
    assert prefixes
    return bool(prefixes["drm"]) or _driver_in(prefixes) in drivers.known()
