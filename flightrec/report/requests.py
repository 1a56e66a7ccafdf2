"""Words what display servers asked for: on the timeline, and on the first screen."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from ..model import Entry, Row
from ..model.requests import Ioctl, Property, Request
from ..model.snapshot import FailedCommit
from ..units import SECOND, counted

MOST_DIFFERENCES = 4
_NEAR_NS = 300 * SECOND
_WIDTH = 100


def entry(request: Request, *, in_full: bool) -> Entry:
    """Gives a mode set whole, and a failure as its difference from what last worked."""
    flags = f" with {'|'.join(request.flags)}" if request.flags else ""
    what = f"{request.ioctl.text}{flags} on {request.card or 'a card'}"
    changed = _changed(request)
    if not request.error:
        lines = [f"mode set: {what}" if request.ioctl == Ioctl.ATOMIC else what]
        lines += _listing(request.properties)
    elif all(it.before is None for it in request.properties):
        lines = [f"{_error(request.error)} for {what}; none like it had worked"]
        lines += _listing(request.properties)
    else:
        same = [it for it in request.properties if it not in changed]
        how = "differs in" if changed else "has no difference"
        lines = [f"{_error(request.error)} for {what}; against the last that worked, it {how}"]
        lines += (f"  {_difference(it)}" for it in changed)
        if same:
            lines += [f"unchanged: {len(same)} more", *(_listing(same) if in_full else ())]
    if request.is_partial:
        lines.append("the rest of its properties could not be recorded")
    return Entry(request.time, "request", "\n".join(lines), request.pid, request.process)


def rows(
    failures: Sequence[FailedCommit],
    totals: tuple[int, int],
    requests: Sequence[Request],
    moment: int,
) -> Iterator[Row]:
    """Counts the failed commits, and says what was new in the one that is nearest to a moment."""
    real = [failure for failure in failures if failure["error"] != errno.EBUSY]
    refused = max(totals[0], sum(1 + failure["later"] for failure in real))
    total = max(sum(totals), sum(1 + failure["later"] for failure in failures))
    if failures:
        nearest = min(real or failures, key=lambda failure: abs(failure["time"] - moment))
        busy = f", {total - refused:,} of them with EBUSY" if total > refused else ""
        one = (
            f"{_error(nearest['error'])} for {nearest['name']} at {nearest['time'] / SECOND:.2f} s"
        )
        yield (
            "Commits",
            f"{total:,} failed in this boot{busy}; {'the nearest: ' * (total > 1)}{one}",
        )
        is_telling = real and abs(nearest["time"] - moment) < _NEAR_NS
        for request in (it for it in requests if is_telling and it.time == nearest["time"]):
            changed = _changed(request)
            yield from (("Commits", _difference(it)) for it in changed[:MOST_DIFFERENCES])
            if more := len(changed[MOST_DIFFERENCES:]):
                yield "Commits", f"and {counted(more, 'more difference')} in the timeline"
    elif total:
        yield "Commits", f"{total:,} failed in this boot, none of them in this report's span"
    if tests := [it for it in requests if it.error and not it.is_failed_commit]:
        yield "Commits", f"the timeline has {counted(len(tests), 'refused test')} of a mode set"


def _changed(request: Request) -> list[Property]:
    return [it for it in request.properties if it.before != it.text]


def _difference(it: Property) -> str:
    return f"{it.object} {it.name}: {it.before or 'not set before'} -> {it.text}"


def _error(number: int) -> str:
    return errno.errorcode.get(number, f"error {number}")


def _listing(properties: Iterable[Property]) -> Iterator[str]:
    for name, own in groupby(properties, attrgetter("object")):
        line = f"  {name}"
        for setting in (f"{it.name}={it.text}" for it in own):
            if len(line) + len(setting) > _WIDTH and "=" in line:
                yield line
                line = "   "
            line += f"{', ' if '=' in line else ' '}{setting}"
        yield line
