"""Finds out why nothing listens on the daemon's socket, and what to advise."""

import os
from contextlib import suppress

from .errors import NoDaemonError

_SYSTEMCTL_SECONDS = 5
_PROPERTIES = "LoadState,ActiveState,SubState,Job,NRestarts"
_JOURNAL = "journalctl -u flightrec"


class StartingError(NoDaemonError):
    """Says that the daemon does not listen yet, but is on its way."""

    # How often systemd has restarted it, if that is known.
    restarts: int | None = None


def at_a_glance(path: str, *, is_the_services: bool) -> NoDaemonError:
    """Explains it from two files. It starts no process, so a crash handler can afford it."""
    if _is_claimed(path):
        return _starting(path)
    # systemd keeps the directory over a restart, and removes it at a stop.
    if is_the_services and os.path.exists(f"{path}.lock"):
        return _not_running(path, "It may be restarting. See: systemctl status flightrec")
    return _not_running(path, "Start it: sudo systemctl start flightrec")


def explained(path: str, *, is_the_services: bool) -> NoDaemonError:
    """Explains it from the state of the unit, if the socket is the service's."""
    match _unit() if is_the_services else {}:
        case {"ActiveState": "activating", "SubState": step, "NRestarts": restarts}:
            error = _starting(path, "restarting" if step.startswith("auto-restart") else "starting")
            error.restarts = int(restarts)
            return error
        # Early in the boot, or in the first half of a restart.
        case {"Job": job} if job:
            return _starting(path, "being started or stopped")
        case {"ActiveState": "deactivating"}:
            return _starting(path, "being stopped or restarted")
        # It has come up since the socket was tried, or else its socket was removed.
        case {"ActiveState": "active"}:
            return NoDaemonError(
                f"the service is active, but nothing listens on {path}",
                "Restart it: sudo systemctl restart flightrec",
            )
        case _ if _is_claimed(path):
            return _starting(path)
        case {"LoadState": "not-found"}:
            return _not_running(path, "Install the service: sudo flightrec service install")
        case {"LoadState": "masked"}:
            return _not_running(path, "It is masked. Run: sudo systemctl unmask flightrec")
        case {"ActiveState": "failed"}:
            return _not_running(
                path, f"It has failed. See {_JOURNAL}, then: sudo systemctl start flightrec"
            )
        case {"ActiveState": "inactive"}:
            return _not_running(path, "Start it: sudo systemctl start flightrec")
    return at_a_glance(path, is_the_services=is_the_services)


def keeps_failing() -> NoDaemonError:
    return NoDaemonError("the daemon fails each time that systemd starts it", f"See: {_JOURNAL}")


def _not_running(path: str, remedy: str) -> NoDaemonError:
    return NoDaemonError(f"the daemon is not running (nothing listens on {path})", remedy)


def _starting(path: str, state: str = "starting") -> StartingError:
    return StartingError(
        f"the daemon is {state} (nothing listens on {path} yet)",
        f"Try again in a moment: a first start compiles the probes. If it lasts, see: {_JOURNAL}",
    )


def _is_claimed(path: str) -> bool:
    """Says whether a daemon holds the lock, without trying it, which could keep one from it."""
    with suppress(OSError), open("/proc/locks") as locks:
        lock = os.stat(f"{path}.lock")
        file = f" {os.major(lock.st_dev):02x}:{os.minor(lock.st_dev):02x}:{lock.st_ino} "
        return any(" FLOCK " in line and file in line for line in locks)
    return False


def _unit() -> dict[str, str]:
    """Returns nothing where systemd does not answer."""
    from . import children

    command = ["systemctl", "show", f"--property={_PROPERTIES}", "flightrec.service"]
    with suppress(OSError):
        lines = children.run(command, _SYSTEMCTL_SECONDS).text.splitlines()
        return dict(line.partition("=")[::2] for line in lines)
    return {}
