"""Caches results by the identity of the argument, as the decoder's tuples cost too much to hash."""

from collections.abc import Callable, Sized
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value", bound=Sized)

_MAX_ENTRIES = 1024
_MAX_TOTAL_LENGTH = 1 << 20


def by_identity(function: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """Caches a function's results. Callers share each result, so they must not change it."""
    # An entry holds its argument, so that no other object can take that id.
    entries: dict[int, tuple[_Key, _Value]] = {}
    total_length = 0

    def cached(argument: _Key) -> _Value:
        nonlocal total_length
        if entry := entries.get(id(argument)):
            return entry[1]
        value = function(argument)
        if len(entries) >= _MAX_ENTRIES or total_length > _MAX_TOTAL_LENGTH:
            entries.clear()
            total_length = 0
        entries[id(argument)] = argument, value
        total_length += len(value)
        return value

    return cached
