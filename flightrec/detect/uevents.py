"""Finds signals in uevents and crash dumps."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..drivers import usual_name
from ..linux import crash_dumps, gpus
from ..model.incident import Kind
from ..model.outcomes import dead, recovered, resetting
from ..model.signals import Signal, Weight, culprit

_DRM_KEYS = ("ERROR", "RESET", "WEDGED", "PID", "TASK")


def signal_in(event: Mapping[str, str], time: int) -> Signal | None:
    what = (event.get("SUBSYSTEM"), event.get("ACTION"))
    path = gpus.SYSFS / event.get("DEVPATH", "").lstrip("/")
    if what == ("devcoredump", "add") and (dump := crash_dumps.devcoredump(path.name)):
        return dump_signal(dump, f"the kernel made a devcoredump, {path.name}", time)
    signal = None
    if what == ("drm", "change"):
        signal = _drm_signal(event, time)
    elif what == ("drm", "add") and path in map(Path.resolve, gpus.cards()):
        outcome = recovered("recovered by starting the driver again")
        signal = Signal(
            time, Kind.HANG, Weight.FOLLOW_UP, f"{path.name} was added", outcome=outcome
        )
    if signal and (gpu := gpus.gpu_at(path)):
        return replace(signal, driver=usual_name(gpu.driver), device=gpu.device)
    return signal


def dump_signal(dump: crash_dumps.CrashDump, text: str, time: int) -> Signal:
    driver, device = usual_name(dump.gpu.driver), dump.gpu.device
    return Signal(time, Kind.HANG, Weight.DUMP, text, dump.type, driver, device, series=None)


def _drm_signal(event: Mapping[str, str], time: int) -> Signal | None:
    text = " ".join(["uevent", *(f"{key}={event[key]}" for key in _DRM_KEYS if key in event)])
    process, pid = culprit(event.get("TASK"), event.get("PID"))
    signal = Signal(time, Kind.HANG, Weight.REACTION, text, "chip-reset", process=process, pid=pid)
    match event:
        case {"WEDGED": "none"}:
            return replace(signal, failure="wedged", outcome=recovered())
        case {"WEDGED": methods}:
            return replace(signal, failure="wedged", outcome=dead(f"wedged (recovery: {methods})"))
        case {"ERROR": "1"}:
            return signal
        case {"RESET": "1"}:
            return replace(signal, series="RESET", outcome=resetting("chip reset begun"))
        case {"ERROR": "0"}:
            return replace(
                signal, weight=Weight.FOLLOW_UP, outcome=recovered("recovered by chip reset")
            )
    return None
