"""Describes vmwgfx, the driver of VMware's virtual GPU.

The rules follow vmwgfx_irq.c and vmwgfx_cmdbuf.c.
"""

from .common.driver import Driver, Fdinfo
from .common.rule import CAUSE, Rule, fault

_RULES = (
    Rule(r"SVGA device lockup\.", CAUSE, "lockup", unprefixed=True),
    fault(r"Command buffer error\.$", CAUSE, "command-error", unprefixed=True),
)

DRIVER = Driver(
    "vmwgfx", rules=_RULES, functions=("vmw_",), has_safe_state_hooks=False, fdinfo=Fdinfo.EMPTY
)
