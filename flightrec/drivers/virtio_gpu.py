"""virtgpu_vq.c."""

from .common.rule import CAUSE, fault

RULES = (
    fault(
        r"response (?P<error>0x12[0-9a-f]{2}) \(command (?P<command>0x[0-9a-f]{1,4})\)",
        CAUSE,
        "command-{command}-error-{error}",
        unprefixed=True,
    ),
)
