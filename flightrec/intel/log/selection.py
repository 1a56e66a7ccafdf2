"""Chooses which calls and frames to show, and how much of the state."""

import sys
from typing import NamedTuple

from ..model import State
from .items import Call

EVERYTHING = range(1, sys.maxsize)


class Selection(NamedTuple):
    calls: range = EVERYTHING
    frames: range = EVERYTHING
    # "full", "changed" or "none".
    state: str = "full"

    def takes(self, call: Call | None, frame: int) -> bool:
        """Tells whether to show what happened in this call, or outside any, during this frame."""
        return frame in self.frames and (call.is_in_range if call else self.calls == EVERYTHING)


def changes(before: State | None, state: State) -> tuple[State, int]:
    """Returns the state that changed, with all of `missing`, and a count of unchanged pieces."""
    if before is None:
        return state, 0
    old_commands, commands = _commands_by_name(before), _commands_by_name(state)
    # Commands of one name can each undo part of another, so they are compared together.
    names = {name for name, data in commands.items() if old_commands.get(name) != data}
    structures = {(old.role, old.name): old.fields for old in before.indirect}
    shaders = {(old.stage, old.code) for old in before.shaders}
    changed = State(
        tuple(new for new in state.pipeline if new.command.name in names),
        tuple(new for new in state.indirect if structures.get((new.role, new.name)) != new.fields),
        tuple(new for new in state.shaders if (new.stage, new.code) not in shaders),
        state.missing,
    )
    return changed, sum(map(len, state[:3])) - sum(map(len, changed[:3]))


def _commands_by_name(state: State) -> dict[str | None, bytes]:
    commands: dict[str | None, bytes] = {}
    for command, _ in state.pipeline:
        commands[command.name] = commands.get(command.name, b"") + command.data
    return commands
