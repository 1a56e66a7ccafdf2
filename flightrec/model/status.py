"""Defines the daemon's account of what it records, and how well."""

from dataclasses import dataclass, field
from typing import Literal

from .system import Gpu


@dataclass(frozen=True)
class Problem:
    cause: str
    remedy: str


@dataclass(frozen=True)
class PassedOver(Problem):
    """Says why a backend is not in use."""

    backend: str


@dataclass(frozen=True)
class History:
    # How far back the ring has every message, and how far the rare ones.
    complete_seconds: float | None
    rare_seconds: float | None
    missed_start_up: bool
    # Messages that newer ones pushed out, where they are counted.
    overruns: int | None


@dataclass(frozen=True)
class Losses:
    # Calls that the kernel did not show to the probes, where it counts them.
    missed: int | None
    # Calls that they saw and could not store.
    unrecorded: int
    # Marks that newer ones pushed out.
    notes: int


@dataclass(frozen=True)
class ActivityStatus:
    """Says which of jobs, frames and buffers are recorded."""

    watching: list[str] = field(default_factory=list)
    # Sentences on what is not recorded, and on what is recorded only roughly.
    gaps: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    # How many "jobs" and "buffers" found no room, and how many "calls" the kernel skipped.
    dropped: dict[str, int | None] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Status:
    state: Literal["recording", "degraded"]
    problems: list[Problem]
    version: str
    backend: str | None
    passed_over: list[PassedOver]
    size: int
    mask: int
    is_full: bool
    categories: list[str]
    mask_reverts_in: float | None
    gpus: list[Gpu]
    history: History
    losses: Losses
    blind_spots: list[str]
    notes: list[str]
    activity: ActivityStatus | None = None
