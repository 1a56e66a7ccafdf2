"""Counts this boot's hours with a screen lit, and notes the software that they were spent on."""

import copy
import time
from dataclasses import replace

import trio

from ...linux import gpus
from ...model.evidence import Evidence, Subject
from ...model.usage import Software, Spell
from ...store import usage
from ...store.boots import BootRecord
from ...units import SECOND
from ..capture.context import Context
from ..threads import in_abandonable_thread

# A power cut loses a fifth of the hours at most, and never more than the second of these.
_LEAST_UNSAVED_SECONDS, _MOST_UNSAVED_SECONDS, _UNSAVED_SHARE = 30, 600, 1 / 5
_SAVE_SECONDS = 3
_MOST_SPELLS, _MOST_MONITORS = 50, 16


class Usage:
    """Owns the boot's spells, each a stretch of time with one set of software."""

    def __init__(self, context: Context, record: BootRecord) -> None:
        self._storage, self._record = context.storage, record
        self._spells = [Spell(Software())]
        self._counted_until, self._unsaved_seconds = time.monotonic_ns(), 0.0
        self._has_news = False
        self._writing = trio.Lock()
        context.collectors.listeners.append(self.learn)

    async def resume(self) -> None:
        """Carries on from what an earlier daemon of this boot saved."""
        self._spells = await trio.to_thread.run_sync(usage.spells_of, self._record) or self._spells
        self._spells[-1].seconds = self._spells[-1].seconds or 0

    def count(self) -> None:
        now, spell = time.monotonic_ns(), self._spells[-1]
        seconds, self._counted_until = (now - self._counted_until) / SECOND, now
        if gpus.has_lit_screen():
            spell.seconds = (spell.seconds or 0) + seconds
            self._unsaved_seconds += seconds

    def is_due(self) -> bool:
        share = sum(spell.seconds or 0 for spell in self._spells) * _UNSAVED_SHARE
        limit = min(max(share, _LEAST_UNSAVED_SECONDS), _MOST_UNSAVED_SECONDS)
        return self._has_news or self._unsaved_seconds >= limit

    def learn(self, subject: Subject, evidence: Evidence) -> None:
        """Takes what a collector has just found of the software and the monitors."""
        before, spell = copy.deepcopy(self._spells[-1]), self._spells[-1]
        if found := evidence.software:
            # The GPU runs the firmware that it loaded, whatever has been installed since.
            found = found if spell.software.firmware is None else replace(found, firmware=None)
            if spell.software.differences(found):
                login = max((server.since for server in subject.servers or ()), default=0)
                since = login if login > spell.since else time.monotonic_ns()
                spell = Spell(spell.software, since)
                self._spells = [*self._spells[: _MOST_SPELLS - 1], spell]
            spell.software = spell.software.updated(found)
        spell.monitors = list(dict.fromkeys(spell.monitors + evidence.monitors))[:_MOST_MONITORS]
        self._has_news |= spell != before

    async def save(self) -> None:
        """Gives up soon on a disk that does not answer, since a report may be waiting."""
        self.count()
        if self._writing.locked() or not (self._has_news or self._unsaved_seconds >= 1):
            return
        self._has_news, self._unsaved_seconds = False, 0
        with trio.move_on_after(_SAVE_SECONDS), self._storage.writing():
            async with self._writing:
                spells = copy.deepcopy(self._spells)
                await in_abandonable_thread(usage.save, self._record, spells)
