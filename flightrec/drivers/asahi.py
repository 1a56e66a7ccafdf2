"""gpu.rs of the Asahi Linux kernel."""

from ..model.outcomes import dead
from .common.rule import CAUSE, REACTION, Rule, fault

RULES = (
    Rule(r"\*\* GPU timeout nya~", CAUSE, "job-timeout"),
    Rule(
        "GPU firmware crashed, failing all jobs", REACTION, "firmware-crashed", dead("device lost")
    ),
    fault("GPU fault nya~", CAUSE, "page-fault"),
)
