"""pvr_queue.c and pvr_power.c."""

from ..model.outcomes import dead, resetting
from .common.rule import CAUSE, Rule

RULES = (
    Rule("Job timeout", CAUSE, "job-timeout"),
    Rule("FW stalled, trying hard reset", CAUSE, "firmware-unresponsive", resetting()),
    Rule("GPU device lost", CAUSE, "device-lost", dead("device lost")),
)
