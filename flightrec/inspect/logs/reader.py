"""Finds the signals in a saved log, in the order of the file."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ... import drivers
from ...detect import log_lines
from ...drivers.common.rule import KEYWORDS
from ...linux.kernel_log import DEBUG, LEVELS
from ...model.signals import Signal
from . import headers, recognition
from .chunks import chunks_of
from .clock import Clock
from .headers import Header
from .passages import Passage, passages

_LANDMARKS = ("linux version", "boot ", "flightrec report", "== ", "```", '{"notice', '{"current')
_DRIVERS_KEYWORDS = [word for driver in drivers.known().values() for word in driver.keywords]
_KEYWORDS = [word.encode() for word in (*KEYWORDS, *_DRIVERS_KEYWORDS, *_LANDMARKS)]
_NEW_BOOT = re.compile(r'-- (Boot \w+|Reboot) --|== Timeline.* ==$|\{"current": ')
_REPORT_BEGINS = ("flightrec report: ", '{"notice": ')
_REPORT_ENDS = ("== End of report ==", "```")
_REPORT_LINE = re.compile(r"kernel +(?P<level>[a-z]+) (?P<text>.*)")
# These times are steps from the line before, so none can be skipped.
_RELATIVE_STAMP = re.compile(r"\[[ ]*[+<][ ]*\d+[.,]\d{6}>?\]")
_SAMPLE_CHARACTERS = 8192
# The journal indents the later lines of a message, which may be any program's, by its header.
_CONTINUATION = " " * 20


class Sighting(NamedTuple):
    signal: Signal
    boot: int
    line: int
    # The time as the log gives it.
    stamp: str | None


class LogReader:
    def __init__(self, file: io.BufferedReader, name: str) -> None:
        self._file, self._name = file, name
        self._clock = Clock()
        self._boot = 0
        self._in_report = False
        self._host: str | None = None
        self.line_count = 0

    def sightings(self) -> Iterator[Sighting]:
        """Raises an error if the file turns out to be no log, and then has yielded nothing."""
        is_log, is_empty = False, True
        for chunk in chunks_of(self._file, self._name):
            is_empty = is_empty and chunk.isspace()
            is_log = is_log or recognition.is_log(chunk, self._name)
            sample = chunk[:_SAMPLE_CHARACTERS]
            if not self.line_count:
                self._learn_host(sample)
            for passage in passages(chunk, None if _RELATIVE_STAMP.search(sample) else _KEYWORDS):
                if sighting := self._sighting_in(passage):
                    is_log = True
                    yield sighting
            self.line_count += chunk.count("\n")
        if not is_log:
            raise recognition.no_log(self._name, is_empty)

    def _learn_host(self, sample: str) -> None:
        for line in sample.split("\n"):
            self._host = self._host or headers.parse(headers.without_margin(line)).host

    def _sighting_in(self, passage: Passage) -> Sighting | None:
        # A report quotes other texts behind a bar.
        if self._in_report and passage.line.lstrip("> ").startswith("|"):
            return None
        line = headers.without_margin(passage.line)
        self._follow_landmarks(passage.line, line)
        header = self._header(line)
        if not header or passage.line.startswith(_CONTINUATION):
            return None
        # With a stamp like dmesg's, only the host's name gives a program's line away.
        is_a_programs = not header.host and header.text.startswith(f"{self._host} ")
        may_signal = header.may_signal and not (self._host and is_a_programs)
        if may_signal and header.text.startswith("Linux version "):
            self._reboot()
        self._clock.advance(header.stamps)
        if not may_signal or not (signal := self._signal_in(header.text, passage.rest)):
            return None
        stamp = header.stamps[0]["stamp"] if header.stamps else None
        return Sighting(signal, self._boot, self.line_count + passage.line_index + 1, stamp)

    def _header(self, line: str) -> Header | None:
        """Parses a line.

        In flightrec's own reports, only what came from the kernel's log counts.
        """
        if self._in_report and line.startswith("{"):
            return _json_header(line)
        header = headers.parse(line)
        # People also paste a piece of the timeline alone.
        if header.stamps and (entry := _REPORT_LINE.match(header.text)):
            return Header(entry["text"], entry["level"] in LEVELS[:DEBUG], header.stamps)
        return None if self._in_report else header

    def _signal_in(self, text: str, rest: str) -> Signal | None:
        alone = log_lines.signal_in(text, self._clock.now)
        if not rest or (alone and alone.process):
            return alone
        # The next line may as well be prose, so it counts only if it adds something.
        joined = log_lines.signal_in(f"{text} {rest}", self._clock.now)
        return joined if joined and (joined.process or not alone) else alone

    def _follow_landmarks(self, raw_line: str, line: str) -> None:
        if line.startswith(_REPORT_BEGINS):
            self._in_report = True
        elif raw_line.lstrip("> ").startswith(_REPORT_ENDS):
            self._in_report = False
        elif _NEW_BOOT.match(line):
            self._reboot()

    def _reboot(self) -> None:
        self._boot += 1
        self._clock.reboot()


def _json_header(line: str) -> Header | None:
    with suppress(ValueError, RecursionError):
        match json.JSONDecoder().raw_decode(line)[0]:
            case {"source": "kernel", "time": float(time), "level": level, "text": str(text)}:
                stamps = headers.parse(f"[{time:.6f}]").stamps
                return Header(text, level in LEVELS[:DEBUG], stamps)
    return None
