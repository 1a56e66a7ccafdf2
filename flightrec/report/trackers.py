"""Says where an incident should be reported."""

from collections.abc import Iterator
from typing import NamedTuple

from .. import drivers
from ..drivers.common.driver import freedesktop
from ..model.incident import Kind, ProcessRole, Verdict
from ..model.system import System


class Tracker(NamedTuple):
    address: str
    # When it is the right one.
    when: str


def for_incident(verdict: Verdict, system: System | None) -> Iterator[Tracker]:
    of_gpus = (drivers.usual_name(gpu.driver) for gpu in (system.gpus if system else ()))
    names = [verdict.driver] if verdict.driver else dict.fromkeys(filter(None, of_gpus))
    suspects = list(map(drivers.named, names))
    if verdict.process_role == ProcessRole.SERVER:
        yield Tracker("the display server's own tracker", "it is what failed")
    if not verdict.driver:
        was_asked = verdict.kind == Kind.REQUESTED
        when = "or the compositor's, if it crashed" if was_asked else "no driver is implicated"
        yield Tracker("your distribution's tracker", when)
    condition = "" if verdict.driver else ", if it is at fault"
    yield from (Tracker(d.tracker, f"the {d.name} kernel driver{condition}") for d in suspects)
    if others := [Tracker(*driver.other_tracker) for driver in suspects if driver.other_tracker]:
        yield from others
    elif verdict.kind.is_gpu_failure and verdict.process:
        when = "instead, if one program causes it and the GPU recovers"
        yield Tracker(freedesktop("mesa/mesa"), when)
