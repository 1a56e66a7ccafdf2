"""Describes panfrost, the driver of Arm's Midgard and Bifrost Mali GPUs.

The rules follow panfrost_job.c, panfrost_mmu.c and panfrost_gpu.c.
"""

from .common.driver import Driver, Fdinfo
from .common.rule import CAUSE, Rule, fault

# panthor words these in the same way.
MALI_FAULTS = (
    fault(r"Unhandled Page fault in AS\d+ ", CAUSE, "page-fault"),
    fault("GPU Fault (0x|in protected mode)", CAUSE, "gpu-fault"),
)

_RULES = (
    Rule("gpu sched timeout, js=", CAUSE, "job-timeout"),
    fault("js fault, js=", CAUSE, "job-fault"),
    *MALI_FAULTS,
)

DRIVER = Driver("panfrost", rules=_RULES, fdinfo=Fdinfo.HARMLESS)
