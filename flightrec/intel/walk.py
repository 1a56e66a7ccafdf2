"""Follows a batch as the command streamer would, without decoding the commands' fields."""

from collections.abc import Iterator
from typing import NamedTuple

from .definitions import Definitions, Instruction
from .memory import ADDRESS_MASK, Memory
from .model import Command, Notice

MOST_COMMANDS = 1_000_000
DEEPEST_LEVEL = 3

# These few are known here, so that batches are followed even without definitions.
_OPCODE_SHIFT = 23
_END, _STORE, _START = 0x0A, 0x20, 0x31
_SECOND_LEVEL, _PREDICATED = 1 << 22, 1 << 15


class Raw(NamedTuple):
    address: int
    instruction: Instruction | None
    data: bytes
    level: int

    @property
    def name(self) -> str | None:
        return self.instruction.layout.name if self.instruction else None

    def decoded(self) -> Command:
        fields = self.instruction.layout.fields(self.data) if self.instruction else ()
        return Command(self.address, self.name, self.data, fields, self.level)


class Walk:
    """Walks the commands of one batch. Without a `length`, only the batch's own end stops it."""

    def __init__(self, definitions: Definitions, engine: str, memory: Memory) -> None:
        self._definitions, self._engine, self._memory = definitions, engine, memory
        # anv has the GPU write the way back into a secondary command buffer's last jump.
        self._stores: dict[int, bytes] = {}
        self._jumps: set[tuple[int, ...]] = set()
        self._patched_jumps: set[tuple[int, int]] = set()

    def commands(self, address: int, length: int = 0) -> Iterator[Raw | Notice]:
        address &= ADDRESS_MASK
        end = address + length if length else None
        returns: list[tuple[int, int | None]] = []
        for _ in range(MOST_COMMANDS):
            item = self._at(address, end, len(returns))
            yield item
            if isinstance(item, Raw):
                opcode = _header(item.data) >> _OPCODE_SHIFT
                address += len(item.data)
                if opcode == _STORE:
                    self._note_store(item.data)
                elif opcode == _START:
                    target = self._target(item, tuple(back for back, _ in returns))
                    if isinstance(target, int):
                        if self._is_call(item):
                            returns.append((address, end))
                        address, end = target, None
                        continue
                    yield target
                    if not self._is_call(item) and not self._is_predicated(item):
                        opcode = _END
                if opcode != _END:
                    continue
            if not returns:
                return
            address, end = returns.pop()
        yield Notice(address, f"decoding stops here, after {MOST_COMMANDS:,} commands")

    def straight(self, address: int, end: int) -> Iterator[Raw]:
        """Yields a ring's commands in order: jumps are not followed, and zeros are commands."""
        while address < end and (raw := self._raw(address, 0)):
            yield raw
            address += len(raw.data)

    def _at(self, address: int, end: int | None, level: int) -> Raw | Notice:
        if end is not None and address >= end:
            return Notice(address, "the batch's length is used up, with no MI_BATCH_BUFFER_END")
        if not (raw := self._raw(address, level)):
            return Notice(address, "the commands go on in memory that was not recorded")
        if not any(raw.data) and not any(self._memory.read(address, 4096)):
            return Notice(address, "only zeros follow, with no MI_BATCH_BUFFER_END")
        return raw

    def _raw(self, address: int, level: int) -> Raw | None:
        if len(first := self._memory.read(address, 4)) < 4:
            return None
        header = _header(first)
        instruction = self._definitions.instruction(header, self._engine)
        dwords = instruction.dwords(header) if instruction else _likely_dwords(header)
        data = self._memory.read(address, 4 * dwords) if dwords > 1 else first
        return Raw(address, instruction, data[: len(data) & ~3], level)

    def _is_call(self, jump: Raw) -> bool:
        return self._definitions.generation >= 75 and bool(_header(jump.data) & _SECOND_LEVEL)

    def _is_predicated(self, jump: Raw) -> bool:
        return self._definitions.generation >= 75 and bool(_header(jump.data) & _PREDICATED)

    def _target(self, jump: Raw, returns: tuple[int, ...]) -> int | Notice:
        size = 8 if self._definitions.generation >= 80 else 4
        written = jump.data[4 : 4 + size]
        patched = b"".join(
            self._stores.get(jump.address + 4 + at, written[at : at + 4])
            for at in range(0, size, 4)
        )
        target = int.from_bytes(patched, "little") & ADDRESS_MASK & ~3
        if self._is_predicated(jump):
            return Notice(
                jump.address, f"a predicate decides this jump to {target:#x}: not followed"
            )
        if self._is_call(jump) and len(returns) >= DEEPEST_LEVEL:
            return Notice(jump.address, f"batches nest deeper than {DEEPEST_LEVEL}: not followed")
        if patched != written and (jump.address, target) not in self._patched_jumps:
            self._patched_jumps.add((jump.address, target))
            self._jumps.clear()
        if (key := (jump.address, target, *returns)) in self._jumps:
            return Notice(jump.address, f"the batch loops back to {target:#x}")
        self._jumps.add(key)
        return target

    def _note_store(self, data: bytes) -> None:
        if self._definitions.generation >= 80:
            address = int.from_bytes(data[4:12], "little") & ADDRESS_MASK & ~3
            for at in range(12, min(len(data), 20), 4):
                self._stores[address + at - 12] = data[at : at + 4]


def _header(data: bytes) -> int:
    return int.from_bytes(data[:4], "little")


def _likely_dwords(header: int) -> int:
    """Guesses the length of an unknown command from the conventions of its command type."""
    kind, subtype, opcode = header >> 29, header >> 27 & 3, header >> 24 & 7
    usual = (header & 0xFF) + 2
    if kind == 0:
        return usual if header >> _OPCODE_SHIFT >= 0x10 else 1
    if kind == 2:
        return usual
    # Subtype 1 is for single dwords. 3DSTATE_VF_STATISTICS is one too, though it is not there.
    if kind != 3 or subtype == 1 or header >> 16 == 0x780B:
        return 1
    # Media commands have a longer field for it, where GPGPU_WALKER has flags.
    is_long = subtype == 2 and opcode in (1, 2) and header >> 16 not in (0x7105, 0x7208)
    return (header & 0xFFF) + 2 if is_long else usual
