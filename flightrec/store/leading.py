"""Chooses the incident that a person has come for: the latest real failure, or what led to it.

An earlier failure leads over a later one if it still held the screen. How long it can have done so
depends on what is known of its outcome: see _span_of().
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from ..linux import clock
from ..model.incident import Kind, Manifest, ProcessRole
from ..model.outcomes import State
from ..model.servers import Press
from ..units import SECOND

# Frames this long after a failure's last signal show that the screen had come back.
_LAST_FRAMES_NS = 5 * SECOND
# A uevent is timed on its arrival, so the order of failures this close says nothing.
_AT_ONCE_NS = 3 * SECOND
# For how long a failure explains another, or the end of its boot. People can leave a frozen
# screen for hours, while the rest of the machine goes on.
_RECOVERED_NS, SOON_NS, _FROZEN_NS = 60 * SECOND, 300 * SECOND, 86400 * SECOND


class _HasManifest(Protocol):
    @property
    def manifest(self) -> Manifest: ...


_Incident = TypeVar("_Incident", bound=_HasManifest)


def is_real_failure(manifest: Manifest) -> bool:
    return _doubt(manifest) == 0


def _doubt(manifest: Manifest) -> int:
    """Grades how unlikely it is that someone has come for this incident."""
    if manifest.kind == Kind.UNKNOWN:
        return 4
    if manifest.is_glitch:
        return 3
    is_mere_request = manifest.process_role != ProcessRole.UNIT and manifest.alive_until is None
    if manifest.kind == Kind.REQUESTED and is_mere_request:
        return 2
    return int(manifest.is_uncertain)


def latest_failure(incidents: Sequence[_Incident]) -> _Incident | None:
    """Takes incidents oldest first. Without a real failure, it gives the next best thing."""
    return min(reversed(incidents), key=lambda incident: _doubt(incident.manifest), default=None)


def that_matters(incidents: Sequence[_Incident]) -> _Incident | None:
    """Takes incidents oldest first, and goes back from the latest failure to its first cause."""
    if not (chosen := latest_failure(incidents)):
        return None
    for earlier in reversed(incidents[: incidents.index(chosen)]):
        if is_real_failure(chosen.manifest) and led_to(earlier.manifest, chosen.manifest):
            chosen = earlier
    return chosen


def led_to(earlier: Manifest, later: Manifest) -> bool:
    """Says whether one failure still held the screen when another began."""
    is_before = earlier.boot_id == later.boot_id and earlier.monotonic_time < later.monotonic_time
    if not is_before or earlier.kind not in (Kind.HANG, Kind.DISPLAY):
        return False
    is_at_once = later.monotonic_time - earlier.monotonic_time < _AT_ONCE_NS
    if is_at_once and later.kind.rank < earlier.kind.rank:
        return False
    span = _span_of(earlier) if is_real_failure(earlier) else 0
    if earlier.kind == Kind.HANG and earlier.outcome_state == State.UNKNOWN:
        # Many resets log nothing when they work. So a hang with no outcome explains only what
        # follows soon, and never another GPU failure: a GPU that can fail again has been reset.
        span = 0 if later.kind.is_gpu_failure else min(span, SOON_NS)
    return _lasts_until(earlier, later.monotonic_time, later.last_frame, span)


def leads_over(manifest: Manifest, last_boot: str, press: Press) -> bool:
    """Says whether an incident matters more than the key by which the last boot was ended."""
    if not is_real_failure(manifest):
        return False
    if manifest.boot_id != last_boot:
        return manifest.boot_id == clock.boot_id()
    is_recent = press.time - manifest.latest_signal_time < SOON_NS
    return is_recent or manifest.outcome_state != State.RECOVERED


def explains_end(manifest: Manifest, end: int, last_frame: int | None) -> bool:
    """Says whether an incident is why its boot ended then, without a shutdown."""
    if manifest.is_glitch:
        return False
    is_recent = end - manifest.latest_signal_time < _RECOVERED_NS
    return is_recent or _lasts_until(manifest, end, last_frame, _span_of(manifest))


def _span_of(manifest: Manifest) -> int:
    if manifest.outcome_state == State.RECOVERED or manifest.kind == Kind.FAULT:
        return 0
    # A stuck server that is dead no longer holds the screen.
    is_frozen = manifest.kind == Kind.DISPLAY and manifest.outcome_state != State.DEAD
    return _FROZEN_NS if is_frozen or manifest.kind == Kind.HANG else SOON_NS


def _lasts_until(manifest: Manifest, time: int, last_frame: int | None, span: int) -> bool:
    latest = manifest.latest_signal_time
    has_drawn = last_frame is not None and last_frame >= latest + _LAST_FRAMES_NS
    return time - latest < span and not has_drawn
