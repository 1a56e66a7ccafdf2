"""Collects what the lines of an i915 error state say, from Linux 3.x on. i915.py judges it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ...model.signals import culprit
from .contents import Contents, limit_error
from .i915_buffers import read_data
from .i915_names import buffer_name, engine_kind, engine_name, modern_name, register_name
from .model import Buffer, Engine, EngineRequest

# Lines of buffer data do not count.
MOST_LINES = 200_000
MOST_ENGINES = 256
_MOST_REGISTERS = 1024
# No pattern sees more than this, which bounds the time that a line can take.
_LONGEST_LINE = 400
_HINT = "Check that the file holds one error state and nothing else."

_PARTS = {
    # A task's name is up to 15 bytes of anything, line breaks too. Pasting can lengthen it.
    "TASK": r"(?P<process>(?s:.{0,15})|.{0,60})",
    "PID": r"\[(?P<pid>-?\d{1,10})\]",
    "ENGINE": r"(?P<engine>[A-Za-z][\w']{0,15}(?: \(BSD\)| bsd| enhancement)?(?: ring)?)",
    "VALUE": r"0x(?P<value>[0-9a-f]{8,16})(?:(?:[ _]| 0x)(?P<low>[0-9a-f]{8}))?",
}
_FIELDS = "Kernel|Time|Capture|Platform|PCI ID|Reset count|DMC fw version|Coverage"
_NOT_OF_AN_ENGINE = ("FAULT_TLB_DATA", "ERROR")

Line = re.Match[bytes]
_Handler = Callable[["Lines", Line], None]
_HANDLERS: list[tuple[re.Pattern[bytes], _Handler]] = []


def _pattern(source: str) -> re.Pattern[bytes]:
    """Compiles a line's pattern, with the indentation optional, as pasted text may lose it."""
    source = re.sub("<([A-Z]+)>", lambda name: _PARTS[name[1]], source)
    return re.compile(rf"[ \t]{{0,8}}(?:{source})".encode())


def _on(source: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _HANDLERS.append((_pattern(source), handler))
        return handler

    return register


_HEADLINE = _pattern(
    r"GPU HANG: ecode [-:\w]{1,40}(?:, in <TASK> <PID>(?=, |\n|\Z))?(?P<reason>.*)"
)


@dataclass
class Lines:
    text: bytes
    contents: Contents
    headline: str | None = None
    # The rest of the headline, after the ecode and the process.
    reason: str = ""
    process: str | None = None
    pid: int | None = None
    fields: dict[str, str] = field(default_factory=dict)
    # The registers that belong to no engine.
    registers: dict[str, int] = field(default_factory=dict)
    # Keyed by modern_name().
    engines: dict[str, Engine] = field(default_factory=dict)
    # The engines that the header lists with a process.
    active: list[Engine] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    process_names: dict[int, str] = field(default_factory=dict)
    firmware: dict[str, str] = field(default_factory=dict)
    has_display: bool = False
    has_parameters: bool = False
    _at: int = 0
    _engine: Engine | None = None
    _queue: Engine | None = None
    _firmware: str | None = None

    def read(self) -> None:
        if line := _HEADLINE.match(self.text, 0, _LONGEST_LINE):
            self.headline, self.reason = _text(line, 0).strip(), _text(line, "reason")
            self.process, self.pid = self._task(line)
            self._at = line.end()
        elif not re.match(rb"\s*(Time|Kernel): ", self.text[:_LONGEST_LINE]):
            first = self.text[:_LONGEST_LINE].partition(b"\n")[0]
            self.headline = self.reason = first.decode(errors="backslashreplace").strip()
        for _ in range(MOST_LINES):
            for pattern, handler in _HANDLERS:
                if line := pattern.match(self.text, self._at, self._at + _LONGEST_LINE):
                    self._at = line.end()
                    handler(self, line)
                    break
            else:
                self._at = self.text.find(b"\n", self._at) + 1 or len(self.text)
            if self._at == len(self.text):
                return
        raise limit_error(
            f"the dump has more than {MOST_LINES} lines besides its buffers' data", _HINT
        )

    @_on(rf"(?P<key>{_FIELDS}): +(?P<value>\S.*)\n")
    def _field(self, line: Line) -> None:
        key = _text(line, "key")
        if key == "Time" and key in self.fields:
            # Another dump begins.
            self._at = len(self.text)
        self.fields.setdefault(key, _text(line, "value").strip())

    @_on(r"(?P<name>RC PSMI|seqno|[A-Z][A-Z0-9_]{1,40}(?:\[\d{1,3}\]){0,2}): +<VALUE>(?: \[.*)?\n")
    def _register(self, line: Line) -> None:
        name, shift = register_name(_text(line, "name"))
        is_global = name in _NOT_OF_AN_ENGINE
        registers = self._engine.registers if self._engine and not is_global else self.registers
        if len(registers) < _MOST_REGISTERS:
            other_half = registers.get(name, 0) & 0xFFFFFFFF << 32 - shift
            registers[name] = other_half | _value(line) << shift

    @_on(r"(?:global --- GuC Error Capture on )?<ENGINE> command stream:\n")
    @_on(r"Missing GuC capture node for <ENGINE>\n")
    def _engine_begins(self, line: Line) -> None:
        self._engine = self._engine_in(line)

    @_on(r"hung: [1-9]|hangcheck: hung|hangcheck stall: yes")
    def _hung(self, _: Line) -> None:
        if self._engine:
            self._engine.is_hung = True

    @_on(r"batch: \[<VALUE>,")
    def _batch(self, line: Line) -> None:
        if self._engine:
            self._engine.batches = [_value(line)]

    @_on(r"Active process \(on ring <ENGINE>\): <TASK> <PID>(?:, .*)?\n")
    def _active_process(self, line: Line) -> None:
        self.active.append(self._engine_in(line))
        self._set_owner(self.active[-1], line)

    @_on(r"Active context: <TASK><PID> (?:prio|user_handle|hw_id) .*\n")
    def _active_context(self, line: Line) -> None:
        if self._engine:
            self._set_owner(self._engine, line)
        self._engine = None

    @_on(r"seqno 0x[0-9a-f]{8} for <TASK> <PID>\n")
    def _waiter(self, line: Line) -> None:
        self._task(line)

    @_on(r"<ENGINE> --- \d+ requests\n")
    def _queue_begins(self, line: Line) -> None:
        self._engine, self._queue = None, self._engine_in(line)

    @_on(r"ELSP\[\d\]:(?! +pid)")
    def _idle_port(self, _: Line) -> None:
        """Skips an idle port. The kernel puts no line break after it, so the next line is here."""

    @_on(
        r"(?:(?P<port>ELSP\[\d\]): +)?(?:pid (?P<pid>-?\d{1,10}), )?(?:ban score -?\d+, )?"
        r"seqno +(?P<seqno>(?:0x|[0-9a-f]{1,16}:)(?P<number>[0-9a-f]{8}))(?P<signalled>!)?\+?,"
        r"(?: prio -?\d+,)?(?: emitted (?P<emitted>-?\d{1,20})(?P<unit>ms ago|ms)?,)?.*\n"
    )
    def _request(self, line: Line) -> None:
        if not (engine := self._engine if line["port"] else self._queue):
            return
        request = EngineRequest(_text(line, "seqno"), _text(line, "port") or "queue")
        _, request.pid = culprit(None, _text(line, "pid"))
        request.emitted = self._emitted(line)
        if line["signalled"]:
            request.is_complete = True
        elif (reached := engine.registers.get("SEQNO")) is not None:
            # Until 5.1 an engine numbered all of its requests in one sequence, which wraps.
            request.is_complete = (reached - int(line["number"], 16)) % (1 << 32) < 1 << 31
        elif line["port"]:
            request.is_complete = False
        engine.requests.append(request)

    @_on(
        r"<ENGINE>(?: \(submitted by <TASK> <PID>(?:, .{0,80})?\)|(?P<workaround> \(w/a\)))?"
        r" --- (?P<name>[\w ]{1,40}) = <VALUE>\n"
    )
    def _buffer(self, line: Line) -> None:
        self._engine = None
        name = "WA batchbuffer" if line["workaround"] else buffer_name(_text(line, "name"))
        engine = None if line["engine"] == b"global" else self._engine_in(line)
        address = _value(line)
        if engine:
            self._set_owner(engine, line)
            if name == "batch" and not engine.batches:
                engine.batches = [address]
        (data, size, damage), self._at = read_data(self.text, self._at, self.contents)
        self.buffers.append(
            Buffer(name, engine.name if engine else None, address, size, data, damage)
        )

    @_on(r"(?P<name>[GH]uC) firmware: ")
    def _firmware_begins(self, line: Line) -> None:
        self._engine, self._firmware = None, _text(line, "name")

    @_on(r"version: (?:wanted [\d.]+, )?found (?P<version>[\d.]+)\n")
    def _firmware_version(self, line: Line) -> None:
        # One that was never loaded has version 0.
        if self._firmware and line["version"].strip(b"0."):
            self.firmware[self._firmware] = _text(line, "version")

    @_on(r"(?:Active|Pinned) [\[(]|Overlay, ")
    def _engines_end(self, _: Line) -> None:
        self._engine = None

    @_on(r"Pipe \[\d\]:\n")
    def _display(self, _: Line) -> None:
        self._engine, self.has_display = None, True

    @_on(r"i915\.\w+=.*\n")
    def _parameter(self, _: Line) -> None:
        self._engine, self.has_parameters = None, True

    def _engine_in(self, line: Line) -> Engine:
        name = engine_name(_text(line, "engine"))
        if (key := modern_name(name)) not in self.engines:
            if len(self.engines) == MOST_ENGINES:
                raise limit_error(f"the dump has more than {MOST_ENGINES} engines", _HINT)
            self.engines[key] = Engine(name, engine_kind(name))
        return self.engines[key]

    def _task(self, line: Line) -> tuple[str | None, int | None]:
        process, pid = culprit(_text(line, "process"), _text(line, "pid"))
        if process and pid:
            self.process_names.setdefault(pid, process)
        return process, pid

    def _set_owner(self, engine: Engine, line: Line) -> None:
        if engine.pid is None:
            engine.process, engine.pid = self._task(line)

    def _emitted(self, line: Line) -> str | None:
        if not line["emitted"]:
            return None
        number = int(line["emitted"])
        if not line["unit"]:
            return f"at jiffy {number}"
        if line["unit"] == b"ms ago":
            return f"{number} ms before the dump was read"
        if capture := re.search(r" (-?\d{1,10}) ms after epoch", self.fields.get("Capture", "")):
            return f"{int(capture[1]) - number} ms before the dump"
        return f"{number} ms after the engine's last progress"


def _text(line: Line, group: str | int) -> str:
    return (line[group] or b"").decode(errors="backslashreplace")


def _value(line: Line) -> int:
    return int(line["value"] + (line["low"] or b""), 16) & (1 << 64) - 1
