"""Describes lima, the driver of Arm's Mali-400 and 450.

The rules follow lima_sched.c, lima_mmu.c, lima_gp.c and lima_pp.c.
"""

from .common.driver import Driver
from .common.rule import CAUSE, FOLLOW_UP, PID, PROCESS, Rule, fault

_RULES = (
    # The DRM prefix is required, since the rest would fit in a process name.
    Rule(r"(?<=\*ERROR\* )(lima|gp|pp\w*) job timeout", CAUSE, "job-timeout", unprefixed=True),
    Rule(r"\w+ job timeout", CAUSE, "job-timeout"),
    Rule(rf"fail to save task state from {PROCESS} pid {PID}:", FOLLOW_UP),
    fault(r"(\w+ )?page fault at 0x", CAUSE, "page-fault"),
    fault(r"(gp|pp\d*) task error ", CAUSE, "job-fault", repeats=True),
)

DRIVER = Driver("lima", rules=_RULES, functions=("lima_",))
