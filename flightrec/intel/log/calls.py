"""Tracks the calls that each thread is in, and ended ones that a later batch may still name."""

from collections import OrderedDict

from .items import Call
from .nesting import MAX_WAITING

# Parsers limit nesting: jq to 256 levels, of which a call takes three.
MAX_DEPTH = 32
_MAX_OPEN_BYTES = 16 << 20

# Where in the log a process starts, and the call's number in that process.
Key = tuple[int, int]


class Calls:
    def __init__(self) -> None:
        self._open: dict[int, dict[int, Call]] = {}
        self._stacks: dict[tuple[int, int], OrderedDict[int, Call]] = {}
        self._open_size = 0
        self._recent: OrderedDict[Key, Call] = OrderedDict()
        self._recent_size = 0
        # How many open calls are in the range of calls.
        self.open_in_range = 0

    @property
    def is_full(self) -> bool:
        return self._open_size > _MAX_OPEN_BYTES

    def find(self, key: Key) -> Call | None:
        return self._open.get(key[0], {}).get(key[1]) or self._recent.get(key)

    def current(self, process: int, thread: int) -> Call | None:
        stack = self._stacks.get((process, thread))
        return next(reversed(stack.values())) if stack else None

    def innermost(self) -> list[Call]:
        return [next(reversed(stack.values())) for stack in self._stacks.values()]

    def open_in(self, process: int) -> list[Key]:
        """Lists a process's open calls, the latest first."""
        return [(process, number) for number in reversed(self._open.get(process, {}))]

    def begin(self, key: Key, call: Call) -> None:
        self._open.setdefault(key[0], {})[key[1]] = call
        self._stacks.setdefault((key[0], call.thread), OrderedDict())[key[1]] = call
        self._open_size += call.size
        self.open_in_range += call.is_in_range

    def end(self, key: Key) -> Call | None:
        process, number = key
        if not (call := self._open.get(process, {}).pop(number, None)):
            return None
        del self._stacks[process, call.thread][number]
        if not self._stacks[process, call.thread]:
            del self._stacks[process, call.thread]
        if not self._open[process]:
            del self._open[process]
        self._open_size -= call.size
        self.open_in_range -= call.is_in_range
        return call

    def remember(self, key: Key, call: Call) -> None:
        if self._recent.setdefault(key, call) is call:
            self._recent_size += call.size
        while self._recent_size > MAX_WAITING:
            self._recent_size -= self._recent.popitem(last=False)[1].size
