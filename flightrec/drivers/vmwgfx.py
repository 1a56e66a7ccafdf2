"""vmwgfx_irq.c and vmwgfx_cmdbuf.c."""

from .common.rule import CAUSE, Rule, fault

RULES = (
    Rule(r"SVGA device lockup\.", CAUSE, "lockup", unprefixed=True),
    fault(r"Command buffer error\.$", CAUSE, "command-error", unprefixed=True),
)
