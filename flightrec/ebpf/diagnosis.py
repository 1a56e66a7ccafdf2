"""Explains why the kernel would not take the probes."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from ..errors import FlightrecError
from ..linux.gpus import DEBUG_PARAMETER
from .loader import RejectedError

_OTHERWISE = 'set backend = "kmsg" in /etc/flightrec.toml, which is slow and floods the kernel log'
_REPORT_IT = f"Please open an issue where you got flightrec. Meanwhile, {_OTHERWISE}."


def check_kernel() -> None:
    """Raises FlightrecError if this kernel cannot run the probes on debug messages."""
    check_kprobes()
    with suppress(OSError):
        # Only dynamic debug's kind of parameter reads as hexadecimal.
        if DEBUG_PARAMETER.read_text().startswith("0x"):
            raise FlightrecError(
                "this kernel's DRM is built on dynamic debug, so it makes no calls to probe",
                f"Use a kernel without CONFIG_DRM_USE_DYNAMIC_DEBUG, or {_OTHERWISE}.",
            )


def check_kprobes() -> None:
    with suppress(OSError):
        if "[confidentiality]" in Path("/sys/kernel/security/lockdown").read_text():
            raise FlightrecError(
                "kernel lockdown is in confidentiality mode, which forbids kprobes",
                f"Boot with lockdown=integrity, or {_OTHERWISE}.",
            )
    if not Path("/sys/bus/event_source/devices/kprobe").exists():
        raise FlightrecError(
            "this kernel has no kprobes",
            f"Use a kernel built with CONFIG_KPROBE_EVENTS and CONFIG_BPF_EVENTS, or {_OTHERWISE}.",
        )


def explain(error: OSError | RejectedError) -> FlightrecError:
    if isinstance(error, RejectedError):
        return FlightrecError(
            f"the kernel's verifier refused the probes: {error}",
            f"They need Linux 6.1 or later. If this is one: {_REPORT_IT}",
        )
    if error.errno in (errno.EPERM, errno.EACCES):
        return FlightrecError(
            f"the kernel does not let user {os.geteuid()} use eBPF and kprobes here",
            "Run the daemon as root, outside any container: sudo systemctl start flightrec",
        )
    if error.errno in (errno.ENOMEM, errno.E2BIG):
        return FlightrecError(
            "the kernel has no room for a ring of this size",
            'Set a smaller one in /etc/flightrec.toml, like: size = "2M"',
        )
    return FlightrecError(f"the kernel refused the probes: {error.strerror}", _REPORT_IT)
