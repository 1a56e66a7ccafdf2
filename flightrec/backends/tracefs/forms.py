"""Sets up each form of tracing that a kernel can offer. All are found by feature."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from ... import drivers
from ...config import Config
from ...errors import FlightrecError
from ...linux.c_constants import evaluate
from ...linux.changed_settings import ChangedSettings, write
from ...linux.files import matching
from ...mask import CATEGORIES, for_kernel
from .. import Health
from ..blind_spots import of_kernel_mask
from .instance import Instance

_TRACE_PARAMETER = Path("/sys/module/drm/parameters/trace")


class Form(Protocol):
    instance: Instance

    def set_mask(self, mask: int) -> None: ...

    def refresh(self) -> None: ...

    def describe(self, health: Health) -> None: ...


def set_up(
    mount: Path, config: Config, settings: ChangedSettings, otherwise: FlightrecError | None
) -> Form:
    """Sets up drm_trace, or stock tracepoints if `otherwise` says why they must do."""
    if _TRACE_PARAMETER.exists() and (mount / "instances/drm").is_dir():
        return ChromeOs(mount, config, settings)
    if _classed_events(mount):
        return EventClasses(mount, config, settings)
    if otherwise:
        return StockEvents(mount, config, settings, otherwise)
    raise FlightrecError("this kernel has no drm_trace", "Only ChromeOS kernels do.")


def _private_instance(mount: Path, size: int, settings: ChangedSettings) -> Instance:
    path = mount / "instances/flightrec"
    settings.make_directory(path)
    instance = Instance(path)
    write(path / "trace_clock", "mono")
    write(path / "buffer_size_kb", str(instance.kib_per_cpu(size)))
    # An instance starts with the options of the global one, whatever those have become.
    for option, value in _options(path):
        write(option, value)
    write(path / "tracing_on", "1")
    return instance


def _options(instance: Path) -> list[tuple[Path, str]]:
    """Lists the options to set so that the ring runs, reads as expected, and hashes pointers."""
    on = ("overwrite", "context-info", "hash-ptr")
    off = ("pause-on-trace", "latency-format", "raw", "hex", "bin", "fields", "stacktrace")
    wanted = [(instance / "options" / name, str(int(name in on))) for name in (*on, *off)]
    return [
        (path, value) for path, value in wanted if path.exists() and path.read_text()[0] != value
    ]


class ChromeOs:
    """Uses the `drm.trace` parameter, and an instance that the kernel owns and debugd also sets.

    Its clock is left alone, because changing that would empty it.
    """

    def __init__(self, mount: Path, config: Config, settings: ChangedSettings) -> None:
        self.instance = instance = Instance(mount / "instances/drm")
        self._settings = settings
        if re.search(r"\[(counter|uptime|x86-tsc)\]", instance.read("trace_clock")):
            raise FlightrecError(
                "the drm trace instance's clock does not count seconds",
                f"Run: echo local > {instance.path}/trace_clock",
            )
        settings.set(instance.path / "buffer_size_kb", str(instance.kib_per_cpu(config.size)))
        for option, value in (*_options(instance.path), (instance.path / "tracing_on", "1")):
            settings.set(option, value)
        self._size = instance.read("buffer_size_kb")
        self._mask = 0

    def set_mask(self, mask: int) -> None:
        self._settings.set(_TRACE_PARAMETER, str(for_kernel(mask)))
        self._mask = mask

    def refresh(self) -> None:
        """Does nothing, as the parameter and the instance come and go with DRM itself."""

    def describe(self, health: Health) -> None:
        health.sees_guarded_messages = True
        health.remarks.append(
            "ChromeOS's drm_trace puts errors in the ring too, so they show twice"
        )
        restart = "ChromeOS does that at login and logout. Run: sudo systemctl restart flightrec"
        health.blind_spots += of_kernel_mask(self._mask)
        if (mask := int(_TRACE_PARAMETER.read_text(), 0)) != (written := for_kernel(self._mask)):
            cause = f"something else reset drm.trace from {written:#x} to {mask:#x}"
            health.problems.append(FlightrecError(cause, restart))
        if (size := self.instance.read("buffer_size_kb")) != self._size:
            cause = f"something else resized the ring from {self._size} to {size} KiB a CPU"
            health.problems.append(FlightrecError(cause, restart))


def _classed_events(root: Path) -> dict[Path, str]:
    """Finds the events that have an event_class field. Stock kernels have events/drm too."""
    formats = {path.parent: path.read_text() for path in matching(root, "events/drm/*/format")}
    return {event: text for event, text in formats.items() if re.search(r"\bevent_class;", text)}


def class_names(print_format: str) -> dict[str, int]:
    """Reads the classes from __print_flags(REC->event_class, ...) or __print_symbolic."""
    table = re.search(r"REC->event_class\s*,[^{]*((?:\{[^{}]*\}[\s,]*)+)", print_format)
    names = {}
    for value, name in re.findall(r'\{([^{}"]+),\s*"([^"]+)"', table[1] if table else ""):
        with suppress(ValueError):
            names[name] = evaluate(value)
    return names


def class_mask(mask: int, classes: dict[str, int]) -> int:
    """Selects the classes named after the mask's categories. Any other class counts as KMS."""
    selected = 0
    for name, value in classes.items():
        words = re.split("[^a-z]+", name.lower().replace("vblank", "vbl"))
        category = next((word for word in words if word in CATEGORIES), "kms")
        if mask >> CATEGORIES.index(category) & 1:
            selected |= value
    return selected


class EventClasses:
    """Uses the 2019 proposal: tracepoints in events/drm with an event_class field."""

    def __init__(self, mount: Path, config: Config, settings: ChangedSettings) -> None:
        self.instance = _private_instance(mount, config.size, settings)
        self._raw_mask = config.event_class_mask
        self._mask = 0
        self._classes: dict[str, int] = {}
        self._filter = ""

    def set_mask(self, mask: int) -> None:
        self._mask = mask
        self.refresh()

    def refresh(self) -> None:
        events = _classed_events(self.instance.path)
        self._classes = {k: v for text in events.values() for k, v in class_names(text).items()}
        if not self._mask:
            selected = 0
        elif self._raw_mask is not None:
            selected = self._raw_mask
        else:
            selected = class_mask(self._mask, self._classes) if self._classes else self._mask
        self._filter = f"event_class & {selected:#x}" if events else ""
        if events:
            write(self.instance.path / "events/drm/filter", self._filter)
        # One by one, because the filter lets through every event that lacks the field.
        for event in events:
            write(event / "enable", "1")

    def describe(self, health: Health) -> None:
        health.sees_guarded_messages = True
        if not self._filter:
            cause = "the drm_trace events are gone"
            health.problems.append(FlightrecError(cause, "Run: sudo systemctl restart flightrec"))
            return
        health.blind_spots.append("debug strings, as this form of drm_trace has only tracepoints")
        is_guess = not self._classes and self._raw_mask is None
        why = ": the mask as it is, since the kernel names no classes (see event_class_mask)"
        health.remarks.append(f"drm_trace's filter is {self._filter}{why if is_guess else ''}")


class StockEvents:
    """Uses the tracepoints for frames and jobs, and none that fires on each register access."""

    def __init__(
        self, mount: Path, config: Config, settings: ChangedSettings, why: FlightrecError
    ) -> None:
        self.instance = _private_instance(mount, config.size, settings)
        self._why = why
        self.refresh()

    def set_mask(self, mask: int) -> None:
        """Does nothing, as these tracepoints have no categories."""

    def refresh(self) -> None:
        of_drivers = (event for driver in drivers.known().values() for event in driver.tracepoints)
        for pattern in ("drm/*", "gpu_scheduler/*", *of_drivers):
            for switch in matching(self.instance.path, f"events/{pattern}/enable"):
                # Its module may be on the way out.
                with suppress(OSError):
                    write(switch, "1")

    def describe(self, health: Health) -> None:
        health.problems.append(self._why)
        health.sees_no_strings = True
        health.remarks.append("the ring holds DRM's stock tracepoints, whatever the mask")
