"""Tracks the state of one hardware context on one engine, which lasts from batch to batch."""

from collections.abc import Hashable, Iterator
from functools import cached_property

from .definitions import Definitions
from .indirect import BASES, IndirectState
from .layouts import values
from .memory import Memory
from .model import Notice, Setting, State, Step
from .walk import Raw, Walk

DRAWS = ("3DPRIMITIVE", "3DPRIMITIVE_EXTENDED", "3DMESH_1D", "3DMESH_3D", "EXECUTE_INDIRECT_DRAW")
DISPATCHES = ("GPGPU_WALKER", "COMPUTE_WALKER", "COMPUTE_WALKER_2", "EXECUTE_INDIRECT_DISPATCH")

_FOR_COMPUTE = (
    "MEDIA_VFE_STATE",
    "MEDIA_CURBE_LOAD",
    "MEDIA_INTERFACE_DESCRIPTOR_LOAD",
    "CFE_STATE",
)
_FOR_BOTH = (
    "STATE_",
    "PIPELINE_SELECT",
    "3DSTATE_BINDING_TABLE_POOL_ALLOC",
    "MI_LOAD_REGISTER_IMM",
)
_STATE = ("3DSTATE_", *_FOR_COMPUTE, *_FOR_BOTH)
# Each of these sets the one of several that the field selects.
_INDEXED = {
    "3DSTATE_SO_BUFFER": "SO Buffer Index",
    "3DSTATE_VF_INSTANCING": "Vertex Element Index",
    "3DSTATE_CHROMA_KEY": "ChromaKey Table Index",
}
_STAGES = ("VS", "HS", "DS", "GS", "PS")
_GT_MODE, _WIDE_TABLES, _WIDE_TABLES_MASK = 0x7008, 1 << 10, 1 << 26


class _StateCommand:
    """Holds a state command, and decodes it on demand because most are replaced unread."""

    def __init__(self, raw: Raw, batch: int) -> None:
        self.raw, self._batch = raw, batch

    @cached_property
    def setting(self) -> Setting:
        return Setting(self.raw.decoded(), self._batch)

    @cached_property
    def values(self) -> dict[str, int]:
        return values(self.setting.command.fields)


class Context:
    def __init__(self, definitions: Definitions, engine: str) -> None:
        self._definitions, self._engine = definitions, engine
        self._latest: dict[Hashable, _StateCommand] = {}
        self._bases: dict[str, int] = {}
        self._has_wide_tables: bool | None = None

    def run(
        self, memory: Memory, address: int, length: int, batch: int, *, with_state: bool = True
    ) -> Iterator[Step | Notice]:
        """Decodes a batch. Its `length` is 0 if unknown."""
        for item in Walk(self._definitions, self._engine, memory).commands(address, length):
            if isinstance(item, Notice):
                yield item
                continue
            self.take(item, batch)
            is_work = with_state and item.name in DRAWS + DISPATCHES
            yield Step(item.decoded(), self.at(item, memory) if is_work else None)

    def skip(self, memory: Memory, address: int, length: int, batch: int) -> None:
        """Applies a batch's state commands without decoding the rest."""
        for item in Walk(self._definitions, self._engine, memory).commands(address, length):
            if isinstance(item, Raw):
                self.take(item, batch)

    def assume(self, bases: dict[str, int]) -> None:
        """Supplies base addresses that were set in a batch that was not recorded."""
        self._bases = bases | self._bases

    def has_seen(self, base: str) -> bool:
        return base in self._latest

    def take(self, raw: Raw, batch: int) -> None:
        name = raw.name or ""
        if name.startswith(_STATE):
            stored = _StateCommand(raw, batch)
            for key in self._keys(name, stored):
                self._latest[key] = stored

    def at(self, work: Raw, memory: Memory) -> State:
        """Returns the state at a draw or a dispatch that was just passed to take()."""
        is_draw = work.name in DRAWS
        stored = dict.fromkeys(self._latest.values())
        wanted = ("3DSTATE_", *_FOR_BOTH) if is_draw else (*_FOR_COMPUTE, *_FOR_BOTH)
        pipeline = [c.setting for c in stored if (c.raw.name or "").startswith(wanted)]
        pipeline.sort(key=lambda setting: setting.command.name or "")
        pointers = IndirectState(
            self._definitions, memory, self._values, self._bases, self._has_wide_tables
        )
        if is_draw:
            pointers.follow_draw()
        else:
            pointers.follow_dispatch(values(work.decoded().fields))
        return State(tuple(pipeline), *pointers.found(), pointers.is_partly_unset)

    def _values(self, name: str) -> dict[str, int] | None:
        return self._latest[name].values if name in self._latest else None

    def _keys(self, name: str, stored: _StateCommand) -> list[Hashable]:
        """Lists the pieces of state that a command sets."""
        if name == "STATE_BASE_ADDRESS":
            given = [
                base for base in BASES if stored.values.get(f"{base} Base Address Modify Enable")
            ]
            self._bases |= {base: stored.values.get(f"{base} Base Address", 0) for base in given}
            return [*given]
        if name == "MI_LOAD_REGISTER_IMM":
            return [*self._registers(stored.raw.data)]
        if name == "3DSTATE_VERTEX_BUFFERS":
            buffers = (f.value for f in stored.setting.command.fields if isinstance(f.value, tuple))
            return [(name, values(buffer).get("Vertex Buffer Index")) for buffer in buffers]
        if name == "3DSTATE_CONSTANT_ALL":
            mask = stored.values.get("Shader Update Enable", 0)
            return [f"3DSTATE_CONSTANT_{s}" for bit, s in enumerate(_STAGES) if mask >> bit & 1]
        return [(name, stored.values.get(_INDEXED[name])) if name in _INDEXED else name]

    def _registers(self, data: bytes) -> Iterator[int]:
        """Yields the loaded registers that genxml knows. The rest are mostly scratch."""
        dwords = memoryview(data).cast("I")
        for register, value in zip(dwords[1::2], dwords[2::2], strict=False):
            if register == _GT_MODE and value & _WIDE_TABLES_MASK:
                self._has_wide_tables = bool(value & _WIDE_TABLES)
            if register in self._definitions.register_names:
                yield register
