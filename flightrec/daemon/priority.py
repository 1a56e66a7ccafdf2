"""Keeps the daemon quick on an overloaded machine, as far as its unit allows."""

import os
import resource
from contextlib import suppress
from pathlib import Path

from ..linux.syscalls import lock_memory


def claim_cpu() -> None:
    """Makes the daemon's nice value count against other sessions too."""
    # Without the cpu controller, Linux shares time between sessions first, and a nice value counts
    # only within one. A daemon that was started from a shell must leave that shell's alone.
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(os.nice(0)))


def stay_resident() -> None:
    """Locks what the daemon has touched, or a capture would first have to read its code back."""
    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY:
        lock_memory()
