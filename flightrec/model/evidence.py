"""What a collector found, in the shapes that a report has a place for."""

from dataclasses import dataclass, field

from . import Entry, Json


@dataclass
class Evidence:
    # Rows of the first screen: a label and its text.
    verdict: list[tuple[str, str]] = field(default_factory=list)
    # Rows that describe the system.
    details: list[tuple[str, str]] = field(default_factory=list)
    # Blocks of text, by title.
    sections: dict[str, str] = field(default_factory=dict)
    # Binary files in base64, by name. Only `export` gives them.
    files: dict[str, str] = field(default_factory=dict)
    mesa: str | None = None
    entries: list[Entry] = field(default_factory=list)
    # Kernel log lines that the journal kept: printk's stamp, the level and the text.
    late_log: list[tuple[int, int, str]] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    # What fdinfo.scan() gives.
    clients: list[Json] = field(default_factory=list)

    @classmethod
    def from_json(cls, fields: Json) -> "Evidence":
        evidence = cls(**fields)
        evidence.entries = list(map(Entry._make, evidence.entries))
        return evidence

    def extend(self, other: "Evidence") -> None:
        self.verdict += other.verdict
        self.details += (row for row in other.details if row not in self.details)
        self.sections |= other.sections
        self.files |= other.files
        self.mesa = self.mesa or other.mesa
        known = set(self.entries)
        self.entries += (entry for entry in other.entries if entry not in known)
        self.clients = other.clients or self.clients
        self.late_log += other.late_log
        self.missing += (text for text in other.missing if text not in self.missing)


class OverdueError(Exception):
    """Part of a collector's evidence was too slow to come. This carries the rest."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__()
        self.evidence = evidence
