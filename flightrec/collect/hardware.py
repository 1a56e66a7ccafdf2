"""Reads the GPUs' PCIe links, error counters, VRAM and sensors, without waking any of them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .. import drivers
from ..linux import gpus
from ..linux.files import attribute, matching
from ..model.evidence import Evidence, Subject
from ..model.system import Gpu
from ..units import format_size

# By hwmon's name for a sort of reading: how many of its units make one of ours, and ours.
_UNITS = {"temp": (1000, "°C"), "fan": (1, "rpm"), "power": (10**6, "W"), "freq": (10**6, "MHz")}
_UNITS |= {"in": (1, "mV")}


def _cards() -> Iterator[tuple[Gpu, Path]]:
    return ((gpu, gpus.device_of(gpu.card)) for gpu in gpus.all_gpus() if gpu.card)


def _express_path(device: Path) -> list[Path]:
    """Gives the PCIe devices from the root port down to the GPU, or none if it has no link.

    Intel's integrated GPUs have the files of a link but no port. A USB display has only the ports.
    """
    path = [
        it for it in (*reversed(device.parents), device) if (it / "current_link_speed").exists()
    ]
    return path if device in path[1:] else []


def has_counters(_: Subject) -> bool:
    return any(_express_path(device) or drivers.named(gpu.driver).vram for gpu, device in _cards())


def counters(subject: Subject) -> Evidence:
    evidence = Evidence()
    for gpu, device in _cards():
        with suppress(ValueError):
            used, total = (
                int(attribute(device / it) or "") for it in drivers.named(gpu.driver).vram
            )
            text = f"{gpu.card}: {format_size(used)} of {format_size(total)} in use"
            evidence.details.append(("VRAM", text))
        if path := _express_path(device):
            # The GPU's own link may end at a switch on its card, so the slot's is given too.
            ends = {"the root port": path[0]}
            ends |= {} if gpu.device in subject.unsafe_devices else {"the GPU": device}
            facts = [*(f"{_link(it)} at {name}" for name, it in ends.items()), _errors(path)]
            evidence.details.append(("PCIe", f"{gpu.card}: {'; '.join(facts)}"))
    return evidence


def _link(device: Path) -> str:
    if gpus.why_not_awake(device):
        return "asleep"
    now, most = (
        f"{(attribute(device / f'{which}_link_speed') or 'Unknown').removesuffix(' PCIe')} "
        f"x{attribute(device / f'{which}_link_width') or 0}"
        for which in ("current", "max")
    )
    return "no link" if now.endswith(" x0") else now if now == most else f"{now} (of {most})"


def _errors(path: list[Path]) -> str:
    """Gives the counts that the kernel keeps in its own memory."""
    files = [file for device in path for file in matching(device, "aer_dev_*")]
    found = [
        f"{line} ({file.name.removeprefix('aer_dev_')}, {file.parent.name})"
        for file in files
        for line in (attribute(file) or "").splitlines()
        if not line.endswith(" 0") and not line.startswith("TOTAL_")
    ]
    return f"errors: {', '.join(found) or 'none'}" if files else "errors are not counted"


def _readings(gpu: Gpu, device: Path) -> list[Path]:
    if not drivers.named(gpu.driver).has_safe_sensors:
        return []
    files = (it for end in ("input", "average") for it in matching(device, f"hwmon/*/*_{end}"))
    return [file for file in files if _sort_of(file) in _UNITS]


def _sort_of(reading: Path) -> str:
    return reading.name.partition("_")[0].rstrip("0123456789")


def has_sensors(_: Subject) -> bool:
    return any(_readings(*card) for card in _cards())


def sensors(subject: Subject) -> Evidence:
    evidence = Evidence()
    for gpu, device in _cards():
        values = []
        for file in _readings(gpu, device):
            is_unsafe = gpu.device in subject.unsafe_devices
            if why := "the GPU may be resetting" if is_unsafe else gpus.why_not_awake(device):
                evidence.missing.append(f"{gpu.card}'s sensors: {why}")
                break
            channel, (scale, unit) = file.name.partition("_")[0], _UNITS[_sort_of(file)]
            with suppress(ValueError):
                value = int(attribute(file) or "") / scale
                label = attribute(file.with_name(f"{channel}_label")) or channel
                values.append(f"{label} {value:.0f} {unit}")
        if values:
            evidence.details.append(("Sensors", f"{gpu.card}, afterwards: {', '.join(values)}"))
    return evidence
