"""What the daemon knows that is not in the ring, kept across a restart like the ring."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..durable import replace_json
from ..linux.clock import Samples
from ..model import Entry, Json

MOST_NOTES = 1000
# Every save and every snapshot writes them all.
MOST_CHARACTERS = 256_000

log = logging.getLogger(__name__)


class RuntimeState:
    def __init__(self, directory: Path | None) -> None:
        self._path = directory / "notebook.json" if directory else None
        self.notes: list[Entry] = []
        # Who wrote each note; None is the daemon.
        self._authors: list[int | None] = []
        self.log_clock: Samples = []
        # The last kernel log line that was examined.
        self.log_sequence: int | None = None
        self.notes_dropped = 0
        # When the budget for checkpoints will have recovered from all that was written.
        self.budget_full_at = 0
        # When each commit began that is stuck and has its incident.
        self.stuck_commits: list[int] = []
        # For each of those that began a freeze: its capture's key, and the fields of its Commit.
        self.freezes: list[tuple[str, Json]] = []
        # Gives the progress of each open capture. It is saved in one piece with `log_sequence`,
        # so after a crash each line is either part of a capture or still to be examined.
        self.open_captures: Callable[[], list[Json]] = list
        # Whether the daemon has restarted in order to see a store that was made writable.
        self.has_restarted_for_store = False
        if self._path:
            with suppress(OSError, ValueError, KeyError, TypeError):
                self._restore(self._path)

    def _restore(self, path: Path) -> None:
        saved = json.loads(path.read_bytes())
        self.notes, self._authors = list(map(Entry._make, saved["notes"])), saved["authors"]
        self.log_clock, self.log_sequence = saved["log_clock"], saved["log_sequence"]
        self.notes_dropped = saved["notes_dropped"]
        self.budget_full_at, self.stuck_commits = saved["budget_full_at"], saved["stuck_commits"]
        self.freezes, self.open_captures = saved["freezes"], saved["open_captures"].copy
        self.has_restarted_for_store = saved["has_restarted_for_store"]

    def remark(self, text: str, source: str = "flightrec") -> None:
        self.add(Entry(time.monotonic_ns(), source, text), author=None)

    def add(self, note: Entry, author: int | None) -> None:
        self.notes.append(note)
        self._authors.append(author)
        if len(self.notes) > MOST_NOTES:
            self._drop_oldest_of_busiest(Counter(self._authors))
        while sum(len(kept.text) for kept in self.notes) > MOST_CHARACTERS:
            characters: Counter[int | None] = Counter()
            for kept, its_author in zip(self.notes, self._authors, strict=True):
                characters[its_author] += len(kept.text)
            self._drop_oldest_of_busiest(characters)
        self.save()

    def _drop_oldest_of_busiest(self, shares: Counter[int | None]) -> None:
        """One user's notes do not push out another's."""
        ((busiest, _),) = shares.most_common(1)
        oldest = self._authors.index(busiest)
        del self.notes[oldest], self._authors[oldest]
        self.notes_dropped += 1

    def save(self) -> None:
        """The directory is in memory, so this does not wait for a disk."""
        if not self._path:
            return
        saved = {
            "notes": self.notes,
            "authors": self._authors,
            "log_clock": self.log_clock,
            "log_sequence": self.log_sequence,
            "notes_dropped": self.notes_dropped,
            "budget_full_at": self.budget_full_at,
            "stuck_commits": self.stuck_commits,
            "freezes": self.freezes,
            "open_captures": self.open_captures(),
            "has_restarted_for_store": self.has_restarted_for_store,
        }
        try:
            replace_json(self._path, saved)
        except OSError as error:
            log.warning("marks will not survive a restart: %s", error)
