"""Describes panthor, the driver of Arm's Mali GPUs with a command stream front end.

The rules follow panthor_sched.c, panthor_fw.c and panthor_device.c.
"""

from ..model.outcomes import dead, resetting
from .common.driver import Driver
from .common.rule import CAUSE, PID, PROCESS, REACTION, Rule, fault
from .panfrost import MALI_RULES

_TASK = rf": pid={PID}, comm={PROCESS}"

_RULES = (
    Rule(rf"job timeout({_TASK}, seqno=)?", CAUSE, "job-timeout"),
    Rule(r"CSG slot \d+ progress timeout", CAUSE, "progress-timeout"),
    Rule("CSG_PROGRESS_TIMER_EVENT" + _TASK, CAUSE, "progress-timeout"),
    Rule("FW ping timeout", CAUSE, "firmware-unresponsive", resetting()),
    Rule(r"CSG \d+ update request timedout", REACTION, "firmware-unresponsive", repeats=True),
    Rule("Flush caches timeout", REACTION, "flush-timeout", repeats=True),
    Rule("Failed to boot MCU after reset", REACTION, "reset-failed", dead("GPU reset failed")),
    fault(rf"CS_(FATAL|FAULT)({_TASK})?", CAUSE, "command-stream-fault"),
    # The first line of the message that goes on with CS_FATAL or CS_FAULT.
    fault(r"CSG slot:? \d+ CS slot: \d+", CAUSE, "command-stream-fault"),
    *MALI_RULES,
)

DRIVER = Driver(
    "panthor",
    rules=_RULES,
    functions=("panthor_",),
)
