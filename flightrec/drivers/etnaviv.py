"""Describes etnaviv, the driver of Vivante's GPUs.

The rules follow etnaviv_gpu.c.
"""

from ..model.outcomes import dead, resetting
from .common.driver import Driver, Fdinfo
from .common.rule import CAUSE, FOLLOW_UP, REACTION, TASK_AND_COMMAND, Rule, fault

_RULES = (
    Rule("recover hung GPU!", CAUSE, "gpu-hang", resetting()),
    Rule("hangcheck detected gpu lockup", CAUSE, "gpu-hang", is_old=True),
    Rule("hangcheck recover!", REACTION, "gpu-hang", resetting(), is_old=True),
    Rule("offending task: " + TASK_AND_COMMAND, FOLLOW_UP),
    Rule("GPU failed to reset: ", FOLLOW_UP, outcome=dead("GPU reset failed")),
    fault("MMU fault status 0x", CAUSE, "page-fault"),
)

DRIVER = Driver(
    "etnaviv",
    rules=_RULES,
    functions=("etnaviv_",),
    aliases=("etnaviv-gpu",),
    gpu_part="etnaviv-gpu",
    fdinfo=Fdinfo.HARMLESS,
    tracker="etnaviv@lists.freedesktop.org",
)
