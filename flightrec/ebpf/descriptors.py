"""The descriptors that keep the rings and probes alive, also while the daemon restarts."""

import os

from ..backends import Keeper


def discard_inherited(keeper: Keeper, family: str) -> None:
    """An earlier daemon's probes would otherwise stay attached."""
    for name in keeper.inherited():
        if name.startswith(f"{family}-"):
            keeper.discard(name)


class Descriptors:
    """Named descriptors, each of which the keeper holds too.

    Names carry a version, and what another version of the program or another size of ring
    left behind is discarded. So is a set that its daemon did not live to complete.
    """

    def __init__(self, keeper: Keeper, family: str, version: str, last: str) -> None:
        self._keeper = keeper
        self._prefix = f"{family}-{version}-"
        self._fds: dict[str, int] = {}
        inherited = keeper.inherited()
        for name in inherited:
            if name.startswith(self._prefix) and self._prefix + last in inherited:
                self._fds[name.removeprefix(self._prefix)] = keeper.adopt(name)
        discard_inherited(keeper, family)

    def __contains__(self, name: str) -> bool:
        return name in self._fds

    def __getitem__(self, name: str) -> int:
        return self._fds[name]

    def add(self, name: str, fd: int) -> None:
        self._fds[name] = fd
        self._keeper.keep(self._prefix + name, fd)

    def discard(self, name: str) -> None:
        if name in self._fds:
            self._keeper.discard(self._prefix + name)
            os.close(self._fds.pop(name))

    def discard_all(self) -> None:
        for name in list(self._fds):
            self.discard(name)

    def close(self) -> None:
        """Closes this process's copies and leaves the keeper's."""
        while self._fds:
            os.close(self._fds.popitem()[1])
