"""Defines what a report says of one crash dump."""

from dataclasses import dataclass, field

from ...model import Json


@dataclass(frozen=True)
class Summary:
    # Why the dump could not be read. The rest is then empty.
    failure: str | None = None
    # For the first screen, for a section, and as `inspect --json` gives it.
    headlines: list[str] = field(default_factory=list)
    text: str = ""
    incident: Json | None = None
    # The hung program's, which redaction must know.
    command_line: str | None = None
