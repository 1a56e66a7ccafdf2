"""Turns what happened in each call into properly nested items, with calls in order.

With the scan method a call's commands come after its end, so events wait here for their batch.
"""

from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .items import Call, CallEnd, CallStart, Item, Leaf

# How many bytes of events may wait for their batch.
MAX_WAITING = 8 << 20

_What = Leaf | Literal["begins", "returns", "never returns"]


class _Event(NamedTuple):
    call: Call | None
    what: _What
    size: int


class Nesting:
    def __init__(self) -> None:
        self._waiting: deque[_Event] = deque()
        self._size = 0
        self._open: list[Call] = []

    def add(self, call: Call | None, what: _What, size: int = 256) -> None:
        self._waiting.append(_Event(call, what, size))
        self._size += size

    def release(self, keep: int = 0) -> Iterator[Item]:
        """Yields the oldest events, until the rest take no more than `keep` bytes."""
        while self._size > keep:
            yield from self._release_one()

    def release_before(self, call: Call) -> Iterator[Item]:
        """Yields the events that came before this call and its parents."""
        path = (*call.parents, call)
        while not call.was_shown and self._waiting and self._waiting[0].call not in path:
            yield from self._release_one()

    def enter(self, call: Call | None) -> Iterator[Item]:
        """Makes the next item go in this call, after every call that began before it."""
        while call and not call.was_shown and self._waiting:
            yield from self._release_one()
        yield from self._move_to(call)

    def _release_one(self) -> Iterator[Item]:
        call, what, size = self._waiting.popleft()
        self._size -= size
        if what == "returns":
            if call in self._open:
                yield from self._close_to(self._open.index(call))
            return
        yield from self._move_to(call)
        if what == "never returns":
            yield CallEnd(self._open.pop(), is_unfinished=True)
        elif not isinstance(what, str):
            yield what

    def _move_to(self, call: Call | None) -> Iterator[Item]:
        path = (*call.parents, call) if call else ()
        shared = sum(old is new for old, new in zip(self._open, path, strict=False))
        yield from self._close_to(shared)
        for inner in path[shared:]:
            self._open.append(inner)
            yield CallStart(inner, is_continued=inner.was_shown)
            inner.was_shown = True

    def _close_to(self, depth: int) -> Iterator[Item]:
        while len(self._open) > depth:
            yield CallEnd(self._open.pop(), is_unfinished=False)
