"""i915/display/, which xe shares."""

from .rule import CAUSE, OBJECTS, display, glitch

RULES = (
    glitch("CPU pipe [A-Z] FIFO underrun", failure="fifo-underrun", unprefixed=True),
    glitch(
        "(uncleared )?fifo underrun on pipe [A-Z]|pipe [A-Z] underrun$",
        failure="fifo-underrun",
        unprefixed=True,
    ),
    glitch(
        "PCH transcoder [A-Z] FIFO underrun|(uncleared )?pch fifo underrun on ",
        failure="pch-fifo-underrun",
        unprefixed=True,
    ),
    glitch(
        "(Potential a|A)tomic update failure on pipe ",
        failure="atomic-update-late",
        unprefixed=True,
    ),
    glitch(
        rf"Fault errors on pipe [A-Z]|{OBJECTS}(fault \(CTL=|PLANE ATS fault)",
        failure="pipe-fault",
        unprefixed=True,
    ),
    display(
        rf"{OBJECTS}DSB \d+ timed out waiting for idle|Timed out waiting for DSB workload",
        CAUSE,
        "dsb-timeout",
    ),
    display("pipe_off wait timed out", CAUSE, "pipe-off-timeout", unprefixed=True),
    display(
        rf"{OBJECTS}(Can't reduce link training parameters|Failed to enable link training"
        "|Link Training Unsuccessful|FDI link training failed|failed to train DP, aborting)",
        CAUSE,
        "link-failed",
        unprefixed=True,
    ),
)
