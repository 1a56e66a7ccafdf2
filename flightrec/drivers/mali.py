"""Describes kbase, Arm's own driver of its Mali GPUs, which vendors' kernels have.

The rules follow its mali_kbase_js_backend.c, mali_kbase_jm_hw.c, mali_kbase_pm_driver.c and csf/.
"""

from ..model.outcomes import dead, recovered, resetting
from .common.driver import Driver
from .common.rule import CAUSE, FOLLOW_UP, REACTION, Rule, fault

_RULES = (
    Rule(
        "JS: Job (Hard-Stopped|has been on the GPU for too long)",
        CAUSE,
        "job-timeout",
        repeats=True,
    ),
    Rule(r"(\[\d+\] )?Iterator PROGRESS_TIMER timeout", CAUSE, "progress-timeout"),
    Rule(
        "Preparing to soft-reset GPU|Issuing GPU soft-reset|Sending reset to GPU",
        REACTION,
        "gpu-reset",
        resetting(),
        repeats=True,
    ),
    Rule(r"Resetting GPU \(allowing up to ", REACTION, "gpu-reset", resetting()),
    Rule(
        "Failed to soft-reset GPU",
        REACTION,
        "gpu-reset",
        resetting("soft reset failed"),
        repeats=True,
    ),
    Rule("Failed to hard-reset the GPU", REACTION, "reset-failed", dead("GPU reset failed")),
    Rule("Reset complete", FOLLOW_UP, outcome=recovered("recovered by GPU reset")),
    fault(r"Unhandled Page fault in AS\d+ ", CAUSE, "page-fault"),
    fault(r"GPU (Bus )?[Ff]ault (0x|in AS\d)", CAUSE, "gpu-fault"),
    # The codes left out are those of a job that was stopped, as when its program is killed.
    fault(r"error detected from slot \d+, job status 0x(?!0000000[234])", CAUSE, "job-fault"),
    fault(r"t6xx: GPU fault 0x(?!4002|0[234] )\w+ from job slot", REACTION, "job-fault"),
)

DRIVER = Driver(
    "mali",
    is_out_of_tree=True,
    modules=("mali", "mali_kbase", "bifrost_kbase", "midgard_kbase", "valhall_kbase"),
    functions=("kbase_", "kbasep_"),
    rules=_RULES,
    tracker="the vendor of this kernel",
)
