"""Attaches the programs to the functions that this kernel's DRM has."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from ..linux import btf
from . import commits, layout, loader, planner
from .descriptors import Descriptors
from .layout import (
    CAST_FUNCTION,
    DRAFT_BYTES,
    SCRATCH_BYTES,
    WORDS_STRUCTURE,
    Call,
    Entry,
    Map,
    Stage,
)
from .servers import DOORBELL

# No kernel has all of these. None of them calls another, so no message is seen twice.
# Functions that only print errors are left out: the kernel log has those.
ENTRY_POINTS = {
    "__drm_dev_dbg": Entry.DEVICE_DEBUG,
    "___drm_dbg": Entry.DEBUG,
    "drm_dev_printk": Entry.DEVICE_PRINTK,
    "__drm_printfn_dbg": Entry.PRINTER,
    "__drm_printfn_debug": Entry.PLAIN_PRINTER,
}
# The descriptor's name, the function's, which call it is, and whether the probe is at its return.
# Ends are attached before beginnings, so that no commit is seen to begin and not to end.
_COMMIT_PROBES = (
    ("clear", "drm_atomic_state_default_clear", Call.CLEAR, False),
    ("clear", "drm_atomic_commit_default_clear", Call.CLEAR, False),
    ("blocking_return", "drm_atomic_commit", Call.BLOCKING, True),
    ("nonblocking_return", "drm_atomic_nonblocking_commit", Call.NONBLOCKING, True),
    ("ioctl_return", "drm_mode_atomic_ioctl", Call.IOCTL, True),
    ("blocking", "drm_atomic_commit", Call.BLOCKING, False),
    ("nonblocking", "drm_atomic_nonblocking_commit", Call.NONBLOCKING, False),
    ("ioctl", "drm_mode_atomic_ioctl", Call.IOCTL, False),
)
_SERVER_PROBES = (
    ("close", "drm_master_release", Call.CLOSE, False),
    ("mode_set_return", "drm_mode_setcrtc", Call.SET_CRTC, True),
    ("flip_return", "drm_mode_page_flip_ioctl", Call.PAGE_FLIP, True),
    ("mode_set", "drm_mode_setcrtc", Call.SET_CRTC, False),
    ("flip", "drm_mode_page_flip_ioctl", Call.PAGE_FLIP, False),
)
# Each program, by its tracepoint.
_SERVER_TRACEPOINTS = {
    "signal_generate": "on_signal",
    "mark_victim": "on_oom_kill",
    "sched_process_exit": "on_task_end",
}
_COMMIT_LINKS = {name for name, *_ in _COMMIT_PROBES}
_SERVER_LINKS = {*(name for name, *_ in _SERVER_PROBES), *_SERVER_TRACEPOINTS}
_PROGRAM, _STAGES, _REQUESTS = "program", "stages", "requests"
# Linux 6.1's struct drm_printer has its prefix after three pointers.
_PLAIN_PRINTER_PREFIX = 24

log = logging.getLogger(__name__)


class Probes:
    def __init__(self, descriptors: Descriptors) -> None:
        self._fds = descriptors

    @property
    def attached(self) -> list[str]:
        return [function for function in ENTRY_POINTS if function in self._fds]

    @property
    def sees_printers(self) -> bool:
        printers = (Entry.PRINTER, Entry.PLAIN_PRINTER)
        return any(ENTRY_POINTS[function] in printers for function in self.attached)

    @property
    def sees_commits(self) -> bool:
        return all(name in self._fds for name in _COMMIT_LINKS)

    @property
    def sees_servers(self) -> bool:
        return self.sees_commits and all(name in self._fds for name in _SERVER_LINKS)

    @property
    def sees_requests(self) -> bool:
        return self.sees_commits and _REQUESTS in self._fds

    def attach(
        self, programs: Mapping[str, bytes], found: btf.Found, rare_bytes: int, routine_bytes: int
    ) -> None:
        settings = _settings(found, rare_bytes, routine_bytes)
        try:
            self._load(programs, settings, found.ids.get(CAST_FUNCTION, 0))
        except loader.RejectedError:
            if not settings.words_type:
                raise
            # A kernel may have the function and not offer it to kprobes.
            self.detach()
            settings.words_type = 0
            self._load(programs, settings, 0)
        for function, entry in ENTRY_POINTS.items():
            if entry == Entry.PRINTER and not settings.printer_category:
                continue
            with suppress(FileNotFoundError):
                self._fds.add(function, loader.attach_kprobe(self._fds[_PROGRAM], function, entry))
        try:
            self._watch_commits(programs, settings)
        except (OSError, loader.RejectedError) as error:
            # Messages are worth having without these, and the status names the blind spot.
            log.warning("cannot watch atomic commits: %s", error)

    def _watch_commits(self, programs: Mapping[str, bytes], settings: layout.Settings) -> None:
        with ExitStack() as stack:
            maps = self._maps(stack, settings)
            look = loader.load(loader.RAW_TRACEPOINT, "fr_look", programs["look"], maps)
            self._fds.add(commits.LOOK, look)
            on_call, on_return = (
                _closed_by(stack, loader.load(loader.KPROBE, f"fr_{name}", programs[name], maps))
                for name in ("enter_commit", "leave_commit")
            )
            try:
                self._load_requests(programs, stack, maps)
            except (OSError, loader.RejectedError) as error:
                log.warning("cannot record what commits ask for: %s", error)
            # A server's end cannot be read without BTF.
            for tracepoint, name in _SERVER_TRACEPOINTS.items() if settings.task_comm else ():
                program = loader.load(loader.RAW_TRACEPOINT, f"fr_{name}", programs[name], maps)
                with suppress(FileNotFoundError):
                    link = loader.attach_tracepoint(_closed_by(stack, program), tracepoint)
                    self._fds.add(tracepoint, link)
            for name, function, call, at_return in (*_SERVER_PROBES, *_COMMIT_PROBES):
                program = on_return if at_return else on_call
                with suppress(FileNotFoundError):
                    if name not in self._fds:
                        link = loader.attach_kprobe(program, function, call, at_return=at_return)
                        self._fds.add(name, link)

    def _load_requests(
        self, programs: Mapping[str, bytes], stack: ExitStack, maps: dict[Map, int]
    ) -> None:
        maps = maps | {Map.DRAFT: _closed_by(stack, loader.per_cpu_memory(Map.DRAFT, DRAFT_BYTES))}
        _closed_by(stack, _load_stage(programs, Stage.KEEP_REQUEST, maps))
        self._fds.add(_REQUESTS, _load_stage(programs, Stage.REQUEST, maps))

    def _maps(self, stack: ExitStack, settings: layout.Settings) -> dict[Map, int]:
        return {
            Map.SETTINGS: _closed_by(stack, loader.constants(Map.SETTINGS, bytes(settings))),
            Map.STATE: self._fds["state"],
            Map.RINGS: self._fds["rings"],
            Map.COMMITS: self._fds["commits"],
            Map.DOORBELL: self._fds[DOORBELL],
            Map.STAGES: self._fds[_STAGES],
        }

    def _load(self, programs: Mapping[str, bytes], settings: layout.Settings, cast: int) -> None:
        self._fds.add(_STAGES, loader.program_table(Map.STAGES, len(Stage)))
        with ExitStack() as stack:
            scratch = _closed_by(stack, loader.per_cpu_memory(Map.SCRATCH, SCRATCH_BYTES))
            maps = self._maps(stack, settings) | {Map.SCRATCH: scratch}
            for stage in (Stage.LEARN, Stage.APPEND):
                _closed_by(stack, _load_stage(programs, stage, maps, cast))
            code = programs["on_message"]
            self._fds.add(_PROGRAM, loader.load(loader.KPROBE, "fr_on_message", code, maps, cast))

    def detach(self) -> None:
        for name in (
            *ENTRY_POINTS,
            *_COMMIT_LINKS,
            *_SERVER_LINKS,
            commits.LOOK,
            _REQUESTS,
            _PROGRAM,
            _STAGES,
        ):
            self._fds.discard(name)

    def missed_calls(self) -> int | None:
        links = [self._fds[function] for function in self.attached]
        return loader.missed_calls(self._fds[_PROGRAM], links) if links else None


def _load_stage(
    programs: Mapping[str, bytes], stage: Stage, maps: Mapping[Map, int], cast: int = 0
) -> int:
    name = stage.name.lower()
    program = loader.load(loader.KPROBE, f"fr_{name}", programs[name], maps, cast)
    loader.set_program(maps[Map.STAGES], stage, program)
    return program


def _closed_by(stack: ExitStack, fd: int) -> int:
    """Closes `fd` with `stack`. The kernel keeps the object once a program or link refers to it."""
    stack.callback(os.close, fd)
    return fd


def read_btf() -> btf.Found:
    files = [path for name in ("vmlinux", "drm") if (path := btf.DIRECTORY / name).exists()]
    structures = {structure for structure, _ in layout.OFFSETS.values()}
    return btf.find(files, {*structures, *commits.BTF_NAMES, WORDS_STRUCTURE, CAST_FUNCTION})


def _settings(found: btf.Found, rare_bytes: int, routine_bytes: int) -> layout.Settings:
    offsets = {setting: found.offsets.get(member, 0) for setting, member in layout.OFFSETS.items()}
    offsets["printer_prefix"] = offsets["printer_prefix"] or _PLAIN_PRINTER_PREFIX
    # Without CONFIG_OF the structure exists and printf does not follow it.
    if not Path("/sys/firmware/devicetree").exists():
        offsets["node_full_name"] = 0
    settings = layout.Settings(
        rare_bytes, routine_bytes, symbol_format=b"%ps", symbol_offset_format=b"%pS", **offsets
    )
    if CAST_FUNCTION in found.ids:
        settings.words_type = found.ids.get(WORDS_STRUCTURE, 0)
    steps = planner.steps()
    settings.steps[: len(steps)] = steps
    return settings


def watch_module_loads(code: bytes, state: int) -> int | None:
    """Attaches to the module_load tracepoint. Return the link, or None without module support."""
    program = loader.load(loader.RAW_TRACEPOINT, "fr_module_load", code, {Map.STATE: state})
    try:
        return loader.attach_tracepoint(program, "module_load")
    except FileNotFoundError:
        return None
    finally:
        os.close(program)
