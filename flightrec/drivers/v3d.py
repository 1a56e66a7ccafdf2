"""v3d_gem.c and v3d_irq.c."""

from ..model.outcomes import resetting
from .common.rule import CAUSE, Rule, fault

RULES = (
    Rule(r"Resetting GPU for hang", CAUSE, "gpu-hang", resetting(), unprefixed=True),
    fault("MMU error from client ", CAUSE, "page-fault"),
)
