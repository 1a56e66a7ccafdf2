"""What came of a failure: a state to decide by, and words for the report."""

from enum import StrEnum
from typing import NamedTuple

from . import Json


class State(StrEnum):
    """The values are stored in manifests and shown in JSON."""

    UNKNOWN = "unknown"
    RESETTING = "resetting"
    RECOVERED = "recovered"
    DEAD = "dead"


class Outcome(NamedTuple):
    state: State
    text: str


def recovered(text: str = "recovered") -> Outcome:
    return Outcome(State.RECOVERED, text)


def resetting(text: str = "GPU reset begun") -> Outcome:
    return Outcome(State.RESETTING, text)


def dead(text: str) -> Outcome:
    return Outcome(State.DEAD, text)


def stored_state(manifest: Json) -> State:
    """Reads an incident's state. The first releases stored only the words of an outcome."""
    if "outcome_state" in manifest:
        return State(manifest["outcome_state"])
    return State.RECOVERED if str(manifest["outcome"]).startswith("recovered") else State.UNKNOWN
