"""gpu.rs of the Asahi Linux kernel."""

from ..outcomes import dead
from .rule import CAUSE, REACTION, Rule, fault

RULES = (
    Rule(r"\*\* GPU timeout nya~", CAUSE, "job-timeout"),
    Rule(
        "GPU firmware crashed, failing all jobs", REACTION, "firmware-crashed", dead("device lost")
    ),
    fault("GPU fault nya~", CAUSE, "page-fault"),
)
