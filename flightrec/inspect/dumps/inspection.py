"""Gathers what `inspect` prints about a file of dumps."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...errors import FlightrecError
from ...model.incident import Verdict
from ...text import labelled
from ...units import counted
from ..findings import Finding, as_json
from . import extraction, structured, wording
from .analysis import analyse
from .files import DumpFile


class Options(NamedTuple):
    genxml: Path | None = None
    extract_to: Path | None = None
    with_state: bool = False


class Inspection:
    """Reads all of the file first, so that a refusal comes before any output."""

    def __init__(self, file: DumpFile, logged: Iterable[Finding], options: Options) -> None:
        self._found: list[tuple[Finding, str]] = []
        self.extracted = 0
        for number, placed in enumerate(file.dumps(), 1):
            analysis = analyse(placed.dump, options.genxml)
            finding = structured.finding(analysis, placed.line)
            finding.dump = {**(finding.dump or {}), "member": placed.member}
            if file.reported:
                _complete(finding.verdict, file.reported.verdict)
            rows = [*([("File", placed.member)] if placed.member else []), *wording.rows(analysis)]
            sections = wording.sections(analysis, with_state=options.with_state)
            self._found.append((finding, finding.to_text() + labelled(rows) + sections))
            if options.extract_to:
                self.extracted += extraction.extract(placed.dump, number, options.extract_to)
        self._dumps = len(self._found)
        others = [file.reported] if file.reported and not self._found else logged
        self._found[:0] = [(finding, finding.to_text()) for finding in others]
        if not self._found:
            raise FlightrecError(
                f"the archive {file.name} has no GPU crash dump and no flightrec report",
                "Unpack it, and inspect the kernel log in it if there is one.",
            )

    def as_json(self) -> Iterator[str]:
        return as_json(finding for finding, _ in self._found)

    def as_text(self) -> Iterator[str]:
        yield from (f"{text}\n" for _, text in self._found)
        dumps = counted(self._dumps, "crash dump")
        yield f"{counted(len(self._found), 'incident')}, with {dumps}.\n"


def _complete(verdict: Verdict, reported: Verdict) -> None:
    """Adds what the recorder knew and the dump does not say: the device, and the outcome."""
    verdict.device = reported.device
    verdict.outcome, verdict.outcome_state = reported.outcome, reported.outcome_state
    if not verdict.process and not verdict.pid:
        verdict.process, verdict.pid = reported.process, reported.pid
