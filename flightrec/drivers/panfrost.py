"""Describes panfrost, the driver of Arm's Midgard and Bifrost Mali GPUs.

The rules follow panfrost_job.c, panfrost_mmu.c and panfrost_gpu.c.
"""

from ..model.outcomes import dead, resetting
from .common.driver import Driver, Fdinfo
from .common.rule import CAUSE, FOLLOW_UP, REACTION, Rule, fault

# panthor words these in the same way.
MALI_RULES = (
    Rule("AS_ACTIVE bit stuck", REACTION, "mmu-stuck", resetting(), repeats=True),
    fault(r"Unhandled Page fault in AS\d+ ", CAUSE, "page-fault"),
    fault("GPU Fault (0x|in protected mode)", CAUSE, "gpu-fault"),
)

_RULES = (
    Rule("gpu sched timeout, js=", CAUSE, "job-timeout"),
    Rule("gpu hard reset timed out", FOLLOW_UP, outcome=dead("GPU reset failed")),
    fault("js fault, js=", CAUSE, "job-fault"),
    *MALI_RULES,
)

DRIVER = Driver("panfrost", rules=_RULES, functions=("panfrost_",), fdinfo=Fdinfo.HARMLESS)
