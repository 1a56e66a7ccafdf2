"""Describes v3d, the driver of the GPU in a Raspberry Pi 4 or 5.

The rules follow v3d_gem.c and v3d_irq.c.
"""

from ..model.outcomes import resetting
from .common.driver import Driver, Fdinfo
from .common.rule import CAUSE, Rule, fault

_RULES = (
    Rule(r"Resetting GPU for hang", CAUSE, "gpu-hang", resetting(), unprefixed=True),
    fault("MMU error from client ", CAUSE, "page-fault"),
)

DRIVER = Driver(
    "v3d",
    rules=_RULES,
    functions=("v3d_",),
    fdinfo=Fdinfo.HARMLESS,
    tracepoints=("v3d/v3d_submit_*", "v3d/v3d_reset_*"),
)
