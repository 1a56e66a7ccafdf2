"""vc4_gem.c, vc4_kms.c and vc4_hvs.c."""

from ..model.outcomes import resetting
from .common.rule import CAUSE, REACTION, Rule, display, glitch

RULES = (
    # The DRM prefix is required, since the rest would fit in a process name.
    Rule(r"(?<=\[drm\] )Resetting GPU\.$", CAUSE, "gpu-hang", resetting(), unprefixed=True),
    display("Timed out waiting for commit", REACTION, "commit-timeout", repeats=True),
    glitch("HVS underrun", failure="fifo-underrun"),
)
