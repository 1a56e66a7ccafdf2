"""Finds who has a GPU open, in the parts of /proc that wait for no driver or server."""

import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from . import gpus, processes, syscalls
from .files import link_target

_DRM_MAJOR = 226
# The link to an unplugged GPU's node ends in "(deleted)", and its number may be another's by now.
_NODE = re.compile(r"/dri/(?:card|renderD)\d+$")
_FDINFO = re.compile(r"/\d+/fdinfo/\d+(?: \(deleted\))?$")
_RECHECK_SECONDS = 5


class DrmFile(NamedTuple):
    pid: int
    fd: int

    @property
    def fdinfo(self) -> str:
        return f"{processes.PROC}/{self.pid}/fdinfo/{self.fd}"

    def is_open(self) -> bool:
        return bool(_NODE.search(link_target(f"{processes.PROC}/{self.pid}/fd/{self.fd}")))


@dataclass
class Survey:
    # By the device's directory in sysfs.
    files: dict[Path, list[DrmFile]] = field(default_factory=dict)
    # The fdinfo files in which a reader is stuck, whichever process started it.
    stuck: set[str] = field(default_factory=set)
    refused: int = 0


class _Bystander(NamedTuple):
    """Remembers a process that had no file of interest."""

    fingerprint: tuple[int, int]
    recheck_at: float


_bystanders: dict[str, _Bystander] = {}


def survey() -> Survey:
    """Finds the open files of every GPU.

    Later calls pass over most processes. Linux 6.1 does not count a process's files, so there one
    that opens its first GPU can go unseen for a few seconds.
    """
    global _bystanders
    found, bystanders, now = Survey(), {}, time.monotonic()
    for pid in filter(str.isdecimal, os.listdir(processes.PROC)):
        directory = f"{processes.PROC}/{pid}/fd"
        try:
            status = os.stat(directory)
            # The size is the number of open files.
            fingerprint = (status.st_ino, status.st_size)
            known = _bystanders.get(directory)
            if known and known.fingerprint == fingerprint and now < known.recheck_at:
                bystanders[directory] = known
            elif not _look_into(directory, int(pid), found):
                bystanders[directory] = _Bystander(fingerprint, now + _RECHECK_SECONDS)
        except PermissionError:
            found.refused += 1
        except OSError:
            continue
    _bystanders = bystanders
    return found


def _look_into(directory: str, pid: int, found: Survey) -> bool:
    """Says whether the process has a file of interest."""
    is_of_interest = False
    for fd in os.listdir(directory):
        link = f"{directory}/{fd}"
        target = link_target(link)
        if "/dri/" in target and _NODE.search(target) and (device := _device(link)):
            found.files.setdefault(device, []).append(DrmFile(pid, int(fd)))
            is_of_interest = True
        elif "/fdinfo/" in target and _FDINFO.search(target):
            if _outlives_sigkill(pid):
                found.stuck.add(target)
            is_of_interest = True
    return is_of_interest


def _device(link: str) -> Path | None:
    # By number, because a container can know one GPU's node by the name of another's.
    with suppress(OSError):
        major, minor = syscalls.character_device(link) or (0, 0)
        for node in (f"card{minor}", f"renderD{minor}"):
            if major == _DRM_MAJOR and (gpus.SYSFS / "class/drm" / node).exists():
                return gpus.device_of(node)
    return None


def _outlives_sigkill(pid: int) -> bool:
    return bool(int(processes.status(pid, "ShdPnd") or "0", 16) & 1 << (signal.SIGKILL - 1))
