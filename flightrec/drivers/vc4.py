"""Describes vc4, the driver of a Raspberry Pi's display and of its older GPUs.

The rules follow vc4_gem.c, vc4_kms.c and vc4_hvs.c.
"""

from ..model.outcomes import resetting
from .common.driver import Driver
from .common.rule import CAUSE, REACTION, Rule, display, glitch

_RULES = (
    # The DRM prefix is required, since the rest would fit in a process name.
    Rule(r"(?<=\[drm\] )Resetting GPU\.$", CAUSE, "gpu-hang", resetting(), unprefixed=True),
    display("Timed out waiting for commit", REACTION, "commit-timeout", repeats=True),
    glitch("HVS underrun", failure="fifo-underrun"),
)

DRIVER = Driver("vc4", rules=_RULES, functions=("vc4_",), aliases=("vc4-drm", "vc4_hvs", "vc4_v3d"))
