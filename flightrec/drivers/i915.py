"""i915_gpu_error.c, i915_driver.c, gt/intel_reset.c, gt/intel_gt_requests.c and gt/uc/."""

from ..model.outcomes import dead, resetting
from .common.rule import CAUSE, FOLLOW_UP, PID, PROCESS, REACTION, Rule, refused_suspend

# The generation and the engine classes. The code that follows depends on the workload.
_HANG = r"GPU HANG: ecode ((?P<code>\d+:-?[0-9a-f]+):|-?\d+:)(0x)?[0-9a-f]+"

RULES = (
    Rule(rf"{_HANG}(, in {PROCESS} \[{PID}\])?", CAUSE, "gpu-hang-{code}", unprefixed=True),
    Rule(r"Hangcheck timer elapsed\.\.\. GPU hung", CAUSE, "gpu-hang", unprefixed=True),
    Rule(
        rf"Fence expiration time out i915-(?P<device>\S+?:\S+?:[\d.]+):({PROCESS}\[{PID}\]:)?",
        CAUSE,
        "fence-expired",
        unprefixed=True,
    ),
    Rule(
        "(Received (early )?(GuC )?)?([Cc]rash dump|[Ee]xception) notification",
        CAUSE,
        "guc-crashed",
    ),
    Rule(r"stuck on (render|bsd|blitter|video \w+) ring", REACTION, "gpu-hang", unprefixed=True),
    Rule(
        "Resetting chip (for|after) ",
        REACTION,
        "chip-reset",
        resetting("chip reset begun"),
        unprefixed=True,
    ),
    Rule(
        r"Resetting (?P<engine>[a-z]+)'?\d+ (for|after) ",
        REACTION,
        "{engine}-reset",
        resetting("engine reset begun"),
    ),
    Rule(
        "(GuC engine reset request|Engine reset) failed on ",
        REACTION,
        "engine-reset-failed",
        resetting("engine reset failed"),
    ),
    Rule(
        "Failed to reset chip", REACTION, "reset-failed", dead("chip reset failed"), unprefixed=True
    ),
    Rule(rf"({PROCESS}\[{PID}\]|.*) context reset due to GPU hang$", REACTION, "context-reset"),
    Rule(
        "GPU (hanging too fast, declaring wedged|recovery timed out, cancelling)",
        FOLLOW_UP,
        outcome=dead("wedged"),
        unprefixed=True,
    ),
    Rule(r"Failed to re-initialize GPU", REACTION, "resume-failed", dead("wedged")),
    Rule("Runtime resume failed, ", REACTION, "resume-failed", dead("did not resume")),
    refused_suspend(
        "(Runtime suspend|Suspend complete|GEM idle) failed",
    ),
)
