"""Attaches the programs to the functions that this kernel's DRM has."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from ..linux import btf
from . import commits, layout, loader, recipe
from .descriptors import Descriptors
from .layout import CAST_FUNCTION, WORDS_STRUCTURE, Call, Entry, Map, Stage
from .recipe import ENTRY_POINTS, MODULE_LOAD, ON_MESSAGE, ON_MODULE_LOAD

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
_REQUESTS = "requests"

log = logging.getLogger(__name__)


class Probes:
    def __init__(self, descriptors: Descriptors, size: int) -> None:
        self._fds, self._size, self._shapes = descriptors, size, recipe.shapes(size)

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

    @property
    def has_only_messages(self) -> bool:
        return ON_MESSAGE in self._fds and commits.LOOK not in self._fds

    def create_lasting_maps(self, programs: Mapping[str, bytes]) -> None:
        *others, last = recipe.LASTING_MAPS
        for which in others:
            self._fds.add(which.key, self._create(which))
        state = self._create(last)
        with ExitStack() as stack, suppress(FileNotFoundError):
            code, maps = programs[ON_MODULE_LOAD], {Map.STATE: state}
            program = loader.load(loader.RAW_TRACEPOINT, ON_MODULE_LOAD, code, maps)
            link = loader.attach_tracepoint(_closed_by(stack, program), MODULE_LOAD)
            self._fds.add(MODULE_LOAD, link)
        self._fds.add(last.key, state)

    def attach_messages(
        self, programs: Mapping[str, bytes], settings: layout.Settings, found: btf.Found
    ) -> None:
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
            if (needed := recipe.NEEDED_SETTINGS.get(entry)) and not getattr(settings, needed):
                continue
            with suppress(FileNotFoundError):
                link = loader.attach_kprobe(self._fds[ON_MESSAGE], function, entry)
                self._fds.add(function, link)

    def attach_commits(self, programs: Mapping[str, bytes], settings: layout.Settings) -> None:
        try:
            self._watch_commits(programs, settings)
        except (OSError, loader.RejectedError) as error:
            # Messages are worth having without these, and the status names the blind spot.
            log.warning("cannot watch atomic commits: %s", error)

    def settings(self, found: btf.Found) -> layout.Settings:
        settings = recipe.settings(self._size)
        for setting, member in recipe.members().items():
            setattr(settings, setting, found.offsets.get(member) or getattr(settings, setting))
        if CAST_FUNCTION in found.ids:
            settings.words_type = found.ids.get(WORDS_STRUCTURE, 0)
        return settings

    def _watch_commits(self, programs: Mapping[str, bytes], settings: layout.Settings) -> None:
        with ExitStack() as stack:
            maps = self._maps(stack, settings)
            look = loader.load(loader.RAW_TRACEPOINT, "look", programs["look"], maps)
            self._fds.add(commits.LOOK, look)
            on_call, on_return = (
                _closed_by(stack, loader.load(loader.KPROBE, name, programs[name], maps))
                for name in ("enter_commit", "leave_commit")
            )
            try:
                self._load_requests(programs, stack, maps)
            except (OSError, loader.RejectedError) as error:
                log.warning("cannot record what commits ask for: %s", error)
            # A server's end cannot be read without BTF.
            for tracepoint, name in _SERVER_TRACEPOINTS.items() if settings.task_comm else ():
                program = loader.load(loader.RAW_TRACEPOINT, name, programs[name], maps)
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
        maps = maps | {Map.DRAFT: _closed_by(stack, self._create(Map.DRAFT))}
        _closed_by(stack, _load_stage(programs, Stage.KEEP_REQUEST, maps))
        self._fds.add(_REQUESTS, _load_stage(programs, Stage.REQUEST, maps))

    def _create(self, which: Map) -> int:
        return loader.create_map(which, self._shapes[which])

    def _maps(self, stack: ExitStack, settings: layout.Settings) -> dict[Map, int]:
        constants = _closed_by(stack, self._create(Map.SETTINGS))
        loader.freeze(constants, bytes(settings))
        held = {which: self._fds[which.key] for which in (*recipe.LASTING_MAPS, Map.STAGES)}
        return held | {Map.SETTINGS: constants}

    def _load(self, programs: Mapping[str, bytes], settings: layout.Settings, cast: int) -> None:
        self._fds.add(Map.STAGES.key, self._create(Map.STAGES))
        with ExitStack() as stack:
            scratch = _closed_by(stack, self._create(Map.SCRATCH))
            maps = self._maps(stack, settings) | {Map.SCRATCH: scratch}
            for stage in recipe.MESSAGE_STAGES:
                _closed_by(stack, _load_stage(programs, stage, maps, cast))
            code = programs[ON_MESSAGE]
            self._fds.add(ON_MESSAGE, loader.load(loader.KPROBE, ON_MESSAGE, code, maps, cast))

    def detach(self) -> None:
        for name in (
            *ENTRY_POINTS,
            *_COMMIT_LINKS,
            *_SERVER_LINKS,
            commits.LOOK,
            _REQUESTS,
            ON_MESSAGE,
            Map.STAGES.key,
        ):
            self._fds.discard(name)

    def missed_calls(self) -> int | None:
        links = [self._fds[function] for function in self.attached]
        return loader.missed_calls(self._fds[ON_MESSAGE], links) if links else None


def _load_stage(
    programs: Mapping[str, bytes], stage: Stage, maps: Mapping[Map, int], cast: int = 0
) -> int:
    name = stage.program
    program = loader.load(loader.KPROBE, name, programs[name], maps, cast)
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
