"""Finds where an Intel engine stopped: the command, the draw before it, and that draw's state."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from ...intel.definitions import Definitions
from ...intel.memory import ADDRESS_MASK, Memory, Region
from ...intel.model import Command, State, Structure
from ...intel.state import DISPATCHES, DRAWS, Context
from ...intel.walk import Raw, Walk
from .model import RING_OFFSET, Buffer, Engine

BEFORE, AFTER = 10, 3
# Pointers are followed for this many draws, and for the one that hung.
MOST_DRAWS = 1000

_RING_LEAD_UP_BYTES = 256
# How far the streamer's address can be ahead of the command that it is executing.
_LOOK_BACK = 4
# iris sets these once, when it makes a context. Before gen 11 it moves the surfaces' base.
_IRIS_BASES = {"Instruction": 0, "Dynamic State": 2 << 32, "Surface State": 1 << 32}
_PURPOSES = {"BINDING_TABLE_STATE": "binding tables", "RENDER_SURFACE_STATE": "surface state"}


@dataclass
class Hang:
    engine: Engine
    # "batch", "ring", or None if that is unknown.
    place: str | None = None
    current: Command | None = None
    around: list[Command] = field(default_factory=list)
    # If the engine is back in its ring, the commands that the batch ended with.
    batch_end: list[Command] = field(default_factory=list)
    draw: Command | None = None
    state: State | None = None
    notes: list[str] = field(default_factory=list)
    # What the batch uses each buffer for, by the buffer's address.
    purposes: dict[int, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))


def locate(engine: Engine, buffers: list[Buffer], definitions: Definitions, mesa: str) -> Hang:
    """Finds where an engine stopped. `mesa` is the name that the Mesa driver gives itself."""
    own = [buffer for buffer in buffers if buffer.engine in (engine.name, None)]
    hang = Hang(engine)
    reader = _BatchReader(hang, definitions, _memory(own, "batch", "user"), mesa)
    starts = engine.batches or [buffer.address for buffer in own if buffer.name == "batch"]
    reader.read(starts)

    acthd = engine.registers.get("ACTHD")
    ring = next((buffer for buffer in own if buffer.name == "ring"), None)
    if hang.current:
        hang.place = "batch"
    elif acthd is None:
        hang.notes.append("The dump does not say where the engine was.")
    elif _is_in_ring(engine, acthd, ring):
        hang.place = "ring"
        if hang.draw:
            hang.notes.append("The engine was before or after the batch that this draw is from.")
        if ring:
            _read_ring(hang, definitions, ring)
    else:
        hang.notes.append(f"The engine was at {acthd:#x}, among no commands that the dump holds.")
    if not starts:
        hang.notes.append("The dump has no batch for this engine.")
    return hang


def _memory(buffers: list[Buffer], *names: str) -> Memory:
    return Memory(Region(b.address, b.size, b.data) for b in buffers if b.name in names)


def _engine_class(engine: Engine) -> str:
    return "video" if engine.kind.startswith("video") else engine.kind


def _executing(engine: Engine, latest: list[Raw]) -> Raw:
    """Picks the running command from those up to the engine's address, by its dword in IPEHR."""
    for raw in reversed(latest[-_LOOK_BACK:]):
        if int.from_bytes(raw.data[:4], "little") == engine.registers.get("IPEHR") != 0:
            return raw
    return latest[-1]


class _BatchReader:
    def __init__(self, hang: Hang, definitions: Definitions, memory: Memory, mesa: str) -> None:
        self._hang, self._engine, self._memory = hang, hang.engine, memory
        self._definitions = definitions
        self._context = Context(definitions, _engine_class(self._engine))
        self._assumed = dict(_IRIS_BASES) if mesa.startswith("Iris") else {}
        if definitions.generation < 110:
            self._assumed.pop("Surface State", None)
        self._context.assume(self._assumed)

    def read(self, starts: list[int]) -> None:
        current, draw = self._find_current(starts)
        draws, is_past = 0, False
        for raw in self._commands(starts):
            self._context.take(raw, 0)
            self._use(raw.address, "commands")
            if raw.name in DRAWS + DISPATCHES and (draws < MOST_DRAWS or raw == draw):
                draws += 1
                state = self._context.at(raw, self._memory)
                self._note_purposes(state)
                if not is_past:
                    self._blame_draw(raw, state, is_latest=raw == draw)
            is_past |= raw == current

    def _commands(self, starts: list[int], notices: list[str] | None = None) -> Iterator[Raw]:
        for start in starts:
            walk = Walk(self._definitions, _engine_class(self._engine), self._memory)
            for item in walk.commands(start):
                if isinstance(item, Raw):
                    yield item
                elif notices is not None and len(notices) < AFTER:
                    notices.append(f"At {item.address:#x}, {item.text}.")

    def _find_current(self, starts: list[int]) -> tuple[Raw | None, Raw | None]:
        """Returns the current command, and the last draw that had been issued."""
        hang, acthd = self._hang, self._engine.registers.get("ACTHD", -1) & ADDRESS_MASK
        latest: deque[Raw] = deque(maxlen=BEFORE + _LOOK_BACK)
        draws: deque[Raw] = deque(maxlen=_LOOK_BACK + 1)
        commands = self._commands(starts, hang.notes)
        for raw in commands:
            latest.append(raw)
            if raw.name in DRAWS + DISPATCHES:
                draws.append(raw)
            if raw.address <= acthd < raw.address + len(raw.data):
                window = list(latest)
                index = window.index(current := _executing(self._engine, window))
                ahead = window[index + 1 :]
                window += islice(commands, AFTER)
                _set_current(hang, window, index)
                return current, next((d for d in reversed(draws) if d not in ahead), None)
        hang.batch_end = [raw.decoded() for raw in list(latest)[-BEFORE:]]
        return None, draws[-1] if draws else None

    def _blame_draw(self, raw: Raw, state: State, *, is_latest: bool) -> None:
        """Blames the first draw whose shader cannot end, or the latest: the streamer runs ahead."""
        hang = self._hang
        if hang.draw or (not is_latest and all(shader.is_whole for shader in state.shaders)):
            return
        hang.draw, hang.state = raw.decoded(), state
        if not is_latest:
            hang.notes.append("Later draws had been issued, but this one's shader cannot end.")
        if unset := [base for base in self._assumed if not self._context.has_seen(base)]:
            hang.notes.append(
                f"An earlier batch set the base addresses ({', '.join(unset)}). "
                "They are taken to be those that iris always uses."
            )
        if state.is_partly_unset:
            hang.notes.append("Some of the state came from an earlier batch, which the dump lacks.")

    def _note_purposes(self, state: State) -> None:
        for shader in state.shaders:
            self._use(shader.address, "shaders")
        for structure in state.indirect:
            self._use(structure.address, _PURPOSES.get(structure.name, "dynamic state"))
        for purpose, address in _data_addresses(state):
            self._use(address, purpose)

    def _use(self, address: int, purpose: str) -> None:
        if region := self._memory.region_at(address):
            self._hang.purposes[region.address][purpose] = None


def _data_addresses(state: State) -> Iterable[tuple[str, int]]:
    """Yields the addresses of vertices and surfaces, which drivers capture only on request."""
    pointers = {
        "3DSTATE_VERTEX_BUFFERS": ("vertices", "Buffer Starting Address"),
        "3DSTATE_INDEX_BUFFER": ("indices", "Buffer Starting Address"),
        "3DSTATE_DEPTH_BUFFER": ("depth buffer", "Surface Base Address"),
        "RENDER_SURFACE_STATE": ("surfaces", "Surface Base Address"),
    }
    items: list[Command | Structure] = [setting.command for setting in state.pipeline]
    for item in items + list(state.indirect):
        if item.name in pointers:
            purpose, name = pointers[item.name]
            groups = [item.fields, *(f.value for f in item.fields if isinstance(f.value, tuple))]
            found = (f.value for fields in groups for f in fields if f.name == name)
            yield from ((purpose, value) for value in found if isinstance(value, int) and value)


def _is_in_ring(engine: Engine, acthd: int, ring: Buffer | None) -> bool:
    """Tells whether ACTHD is in the ring: as an address on some GPUs, a copy of HEAD on others."""
    if ring and 0 <= acthd - ring.address < ring.size:
        return True
    head = engine.registers.get("HEAD", 1)
    return acthd >> 32 == 0 and acthd & RING_OFFSET == head & RING_OFFSET


def _read_ring(hang: Hang, definitions: Definitions, ring: Buffer) -> None:
    registers = hang.engine.registers
    offset = registers.get("HEAD", registers["ACTHD"] - ring.address) & RING_OFFSET
    head = ring.address + offset
    walk = Walk(definitions, _engine_class(hang.engine), _memory([ring], "ring"))
    # Nothing marks where commands begin, so this takes the start that makes the most sense.
    starts = range(max(head - _RING_LEAD_UP_BYTES, ring.address), head + 4, 4)
    runs = (list(walk.straight(start, head + 4)) for start in starts)
    run = max(runs, key=lambda run: sum(1 if raw.name else -1 for raw in run))
    if run:
        index = run.index(_executing(hang.engine, run))
        end = run[-1].address + len(run[-1].data)
        run += islice(walk.straight(end, ring.address + ring.size), AFTER)
        _set_current(hang, run, index)


def _set_current(hang: Hang, commands: list[Raw], index: int) -> None:
    hang.current = commands[index].decoded()
    hang.around = [raw.decoded() for raw in commands[max(index - BEFORE, 0) : index + AFTER + 1]]
