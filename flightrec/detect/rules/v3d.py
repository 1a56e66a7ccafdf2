"""v3d_gem.c and v3d_irq.c."""

from ..outcomes import resetting
from .rule import CAUSE, Rule, fault

RULES = (
    Rule(r"Resetting GPU for hang", CAUSE, "gpu-hang", resetting(), unprefixed=True),
    fault("MMU error from client ", CAUSE, "page-fault"),
)
