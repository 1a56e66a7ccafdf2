"""Keeps one user from filling the socket's queue, in which a crashing program cannot wait.

No daemon accepts as fast as a loop connects. So the kernel is told to refuse that user, by an
entry in the socket's ACL. On a busy CPU the daemon outranks the loop and does keep up, at the
desktop's expense, so the time that a user costs it counts too.
"""

import logging
import os
import struct
from collections import Counter

import trio

from ..rate_limit import RateLimit

MOST_QUEUED_PER_USER = 256
SHUT_OUT_SECONDS = 30
# Each user who is shut out has an entry in the ACL, which must fit one block of the file system.
_MOST_SHUT_OUT = 256

# From linux/posix_acl.h and linux/posix_acl_xattr.h.
_ACL_VERSION = 2
_OWNER, _USER, _GROUP, _MASK, _OTHERS = 0x1, 0x2, 0x4, 0x10, 0x20
_READ_WRITE = 6
_NO_ID = 0xFFFFFFFF

log = logging.getLogger(__name__)


class FloodGate:
    """Owns the socket's ACL, by which the kernel itself turns away a user who floods it."""

    def __init__(self, path: str, nursery: trio.Nursery) -> None:
        self._path, self._nursery = path, nursery
        # How many connections each user has made since the queue was last empty. Unlike a rate,
        # such a count suits a machine of any speed.
        self._queued: Counter[int] = Counter()
        self._shut_out: set[int] = set()
        # Limits the seconds of CPU time that the daemon spends on each user's connections.
        self._work = RateLimit(burst=4, seconds_each=5)

    def note_empty_queue(self) -> None:
        self._queued.clear()

    def note_connection(self, uid: int) -> None:
        self._queued[uid] += 1
        if self._queued[uid] > MOST_QUEUED_PER_USER:
            self._refuse(uid)

    def note_work(self, uid: int, seconds: float) -> None:
        if self._work.spend(uid, seconds):
            self._refuse(uid)

    def _refuse(self, uid: int) -> None:
        del self._queued[uid]
        # An ACL cannot keep out root or the socket's owner, so they are never shut out.
        if uid in (0, os.geteuid()) or uid in self._shut_out:
            return
        if len(self._shut_out) < _MOST_SHUT_OUT:
            self._shut_out.add(uid)
            self._write_acl()
            self._nursery.start_soon(self._readmit, uid)
            log.warning(
                "user %d floods the socket, and is shut out for %d s", uid, SHUT_OUT_SECONDS
            )

    async def _readmit(self, uid: int) -> None:
        await trio.sleep(SHUT_OUT_SECONDS)
        self._shut_out.remove(uid)
        self._write_acl()

    def _write_acl(self) -> None:
        entries = [(tag, _READ_WRITE, _NO_ID) for tag in (_OWNER, _GROUP, _MASK, _OTHERS)]
        entries += [(_USER, 0, uid) for uid in self._shut_out]
        acl = b"".join(struct.pack("<HHI", *entry) for entry in sorted(entries))
        try:
            os.setxattr(
                self._path, "system.posix_acl_access", struct.pack("<I", _ACL_VERSION) + acl
            )
        except OSError as error:
            log.warning("cannot set the ACL of %s: %s", self._path, error.strerror)
