"""Describes powervr, the driver of Imagination's GPUs.

The rules follow pvr_queue.c and pvr_power.c.
"""

from ..model.outcomes import dead, resetting
from .common.driver import Driver
from .common.rule import CAUSE, Rule

_RULES = (
    Rule("Job timeout", CAUSE, "job-timeout"),
    Rule("FW stalled, trying hard reset", CAUSE, "firmware-unresponsive", resetting()),
    Rule("GPU device lost", CAUSE, "device-lost", dead("device lost")),
)

DRIVER = Driver("powervr", rules=_RULES, functions=("pvr_",))
