"""Defines the records that the decoder makes of a batch."""

from typing import NamedTuple


class Field(NamedTuple):
    # As genxml has it, with an index such as "[2]" if it repeats.
    name: str
    # A structure within a command is a tuple of its own fields.
    value: "int | float | bool | tuple[Field, ...]"
    # What genxml calls the value, or the structure's type.
    label: str | None = None
    # An address or an offset, which reads best in hexadecimal.
    is_address: bool = False


class Command(NamedTuple):
    address: int
    # None if the definitions have no such command.
    name: str | None
    # Little-endian dwords. Fewer than the command needs, if its buffer ends.
    data: bytes
    fields: tuple[Field, ...]
    # 0 in the batch and what it chains to, 1 in a second-level batch, and so on.
    level: int = 0


class Notice(NamedTuple):
    """A notice says why decoding stopped, or left something out."""

    address: int
    text: str


class Setting(NamedTuple):
    """A setting is the command that last set a piece of pipeline state."""

    command: Command
    # The number that Context.run() was given with its batch.
    batch: int


class Structure(NamedTuple):
    """A structure is indirect state, which a command points to."""

    # Such as "PS surface 0".
    role: str
    # Its type in genxml.
    name: str
    address: int
    fields: tuple[Field, ...]


class Shader(NamedTuple):
    # Such as "vertex" or "SIMD16 fragment".
    stage: str
    address: int
    code: bytes
    # Whether it ends with an end-of-thread send.
    is_whole: bool


class State(NamedTuple):
    """This is the GPU's state at a draw or a dispatch."""

    pipeline: tuple[Setting, ...]
    indirect: tuple[Structure, ...]
    shaders: tuple[Shader, ...]
    # Sentences on what was never set, or points to memory that was not recorded.
    missing: tuple[str, ...]
    # Whether some of that is because no command in sight set it.
    is_partly_unset: bool = False


class Step(NamedTuple):
    command: Command
    # At 3DPRIMITIVE and at each compute walker.
    state: State | None = None
    # How many pieces of state are left out, for being as they were last shown.
    unchanged: int = 0
