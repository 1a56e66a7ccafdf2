"""Says how a report's boots were recorded, and what of that limits its conclusions."""

from collections.abc import Iterator

from .. import drivers
from ..mask import DEFAULT, categories_in
from ..model import Row
from ..model.incident import Kind
from ..model.snapshot import SnapshotInfo
from ..model.status import Status
from ..units import SECOND, format_seconds
from .assemble import Boot, Report
from .excerpt import LEAD_UP_NS
from .status import START_UP_REMEDY, found_losses, loss_rows, setting_rows
from .stored import Stored


def rows(report: Report) -> Iterator[Row]:
    """Describes the first boot's recording in full, and any other where it differs."""
    by_label: dict[str, list[str]] = {}
    seen: set[Row] = set()
    for boot in report.boots:
        is_first = boot is report.boots[0]
        for when, own in _moments(boot, is_first=is_first):
            for label, text in (row for row in own if row not in seen):
                by_label.setdefault(label, []).append(f"{when}: {text}" if when else text)
            seen.update(own)
    return ((label, text) for label, texts in by_label.items() for text in texts)


def _moments(boot: Boot, *, is_first: bool) -> Iterator[tuple[str, list[Row]]]:
    """Yields the rows of a boot's own moment, and the settings of a later one."""
    stored, info = boot.stored, boot.source.info
    own: list[Row] = []
    if info and info.status:
        own += setting_rows(info.status, with_history=bool(boot.source.snapshots))
        own += loss_rows(info.status, boot.timeline.torn, with_memory=is_first)
        if not info.log_clock_is_exact:
            own.append(
                ("Clock", "the kernel log's times are approximate: perf events were refused")
            )
    if stored and (until := _checkpoints_end(stored)):
        if press := stored.press:
            own.append(("History", f"the whole ring was saved when {press.key.text} was pressed"))
        own.append(("History", f"checkpoints have only the rare messages, until {until}"))
    yield "" if is_first else boot.name, own
    if stored and boot.present and (later := boot.present.info) and later.status:
        when = "now" if boot.is_live else "at the shutdown"
        yield when, list(setting_rows(later.status, with_history=False))


def _checkpoints_end(stored: Stored) -> str | None:
    times = [it.snapshot.info.time for it in stored.checkpoints if it.snapshot.info.rings]
    return f"{times[-1] / SECOND:.0f} s after boot" if times else None


def caveats(boot: Boot) -> Iterator[str]:
    """Says why something may be absent from what the report has of this boot's trouble."""
    stored, manifest, info = boot.stored, boot.manifest, boot.source.info
    if stored and not stored.snapshots and not stored.press:
        if until := _checkpoints_end(stored):
            yield f"only the rare debug messages were saved, until {until}"
        elif manifest and manifest.kind == Kind.UNCLEAN:
            yield "there are no debug messages: the boot ended before the first checkpoint"
    if not info or not (status := info.status):
        return
    is_unexplained = not manifest or manifest.kind in (Kind.UNCLEAN, Kind.REQUESTED)
    if is_unexplained and boot.source.servers is None:
        yield "display servers were not watched, so a silent freeze would have gone unnoticed"
    if not status["backend"]:
        yield "no debug messages were recorded, only marks and the kernel log"
        return
    if boot.source.snapshots:
        yield from _short_history(status, info, boot.moment)
    if losses := found_losses(status["losses"] | {"notes": 0}, boot.timeline.torn):
        yield f"at unknown times, {'; '.join(losses)}"
    if not status["full"] and (lacking := categories_in(DEFAULT & ~status["mask"])):
        yield f"the mask left out these categories of message: {', '.join(lacking)}"
    names = [manifest.driver] if manifest and manifest.driver else []
    for name in dict.fromkeys(names or filter(None, (gpu["driver"] for gpu in status["gpus"]))):
        if unreachable := drivers.named(name).unreachable_messages:
            yield f"the debug messages lack {unreachable}"
        is_of_display = not manifest or manifest.kind == Kind.DISPLAY
        if is_of_display and name in status.get("state_failures", {}):
            yield f"some or all of {name}'s display state is missing"


def _short_history(status: Status, info: SnapshotInfo, moment: int) -> Iterator[str]:
    """Says so if the ring lacks some of the lead-up that the timeline is meant to have."""
    history = status["history"]
    if (complete := history["complete_seconds"]) is None:
        yield "the ring has no debug messages"
        return
    reach = complete - (info.time - moment) / SECOND
    is_early = moment < LEAD_UP_NS + complete * SECOND
    if reach >= LEAD_UP_NS / SECOND or (is_early and not history["missed_start_up"] and reach > 0):
        return
    span = f"for only the {format_seconds(reach)} before this" if reach > 0 else "only after this"
    text = f"the ring has every message {span}"
    if is_early and history["missed_start_up"]:
        remedy = "" if history.get("from_initramfs") else START_UP_REMEDY
        text += f", and driver start-up was missed{remedy}"
    yield text
