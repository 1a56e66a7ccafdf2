"""Runs a call that may never return, on any of the versions of trio that distributions have."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import trio
from trio.lowlevel import RunVar
from trio.to_thread import run_sync

_T = TypeVar("_T")
# Debian 12's trio has the option under its earlier name.
_HAS_NEW_NAME = "abandon_on_cancel" in inspect.signature(run_sync).parameters
_ABANDON: dict[str, Any] = {"abandon_on_cancel" if _HAS_NEW_NAME else "cancellable": True}
_MOST_ABANDONABLE = 40
_limiter: "RunVar[trio.CapacityLimiter]" = RunVar("limiter")


def limiter() -> trio.CapacityLimiter:
    """Counts these threads apart, since one that is stuck must not take a saving thread's place."""
    try:
        return _limiter.get()
    except LookupError:
        _limiter.set(trio.CapacityLimiter(_MOST_ABANDONABLE))
        return _limiter.get()


async def in_abandonable_thread(function: Callable[..., _T], *arguments: object) -> _T:
    """Calls it in a thread, which is left to itself if the task is cancelled."""
    return await run_sync(function, *arguments, limiter=limiter(), **_ABANDON)
