"""Describes asahi, the driver of Apple's GPUs.

The rules follow gpu.rs of the Asahi Linux kernel.
"""

from ..model.outcomes import dead
from .common.driver import Driver
from .common.rule import CAUSE, REACTION, Rule, fault

_RULES = (
    Rule(r"\*\* GPU timeout nya~", CAUSE, "job-timeout"),
    Rule(
        "GPU firmware crashed, failing all jobs", REACTION, "firmware-crashed", dead("device lost")
    ),
    fault("GPU fault nya~", CAUSE, "page-fault"),
)

DRIVER = Driver(
    "asahi", is_out_of_tree=True, rules=_RULES, tracker="https://github.com/AsahiLinux/linux/issues"
)
