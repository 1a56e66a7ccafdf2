"""Defines what a boot ran, and for how long its screen was in use."""

from dataclasses import dataclass, field, fields, replace


@dataclass(frozen=True)
class Software:
    """Names the versions that a failure can depend on. None stands for not known."""

    kernel: str | None = None
    # Tells apart the kernels of a bisection, which can all have one release.
    kernel_build: str | None = None
    # Of a driver that is not part of the kernel.
    driver: str | None = None
    mesa: str | None = None
    firmware: str | None = None
    compositor: str | None = None
    # Those of the kernel and its modules that concern graphics.
    options: str | None = None
    bios: str | None = None

    def differences(self, other: "Software") -> list[str]:
        """Names the fields that both know, and that differ."""
        pairs = ((f.name, getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return [name for name, own, its in pairs if None not in (own, its) and own != its]

    def updated(self, later: "Software") -> "Software":
        return replace(self, **{k: v for k, v in vars(later).items() if v is not None})


@dataclass
class Spell:
    """Describes a part of a boot in which the software stayed the same."""

    software: Software
    since: int = 0
    # For how long a screen was lit. None if the release that ran did not count it.
    seconds: float | None = 0
    # The model of each that was seen.
    monitors: list[str] = field(default_factory=list)
