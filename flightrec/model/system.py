"""Defines the description of a machine."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Gpu:
    # The name by which the kernel log knows it, such as a PCI address.
    device: str
    driver: str | None
    card: str | None = None
    pci_id: str | None = None


@dataclass(frozen=True)
class Board:
    """Tells a graphics card or laptop from others that have the same GPU."""

    device: str
    subsystem: str
    revision: str | None
    vbios: str | None


@dataclass(frozen=True)
class Identifiers:
    """Holds the values that identify a machine or its people, which reports hide."""

    hosts: list[str] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)
    # Where network file systems are mounted.
    shares: list[str] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    ssids: list[str] = field(default_factory=list)
    users: list[str] = field(default_factory=list)
    homes: list[str] = field(default_factory=list)
    serials: list[str] = field(default_factory=list)
    uuids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class System:
    kernel: str = ""
    distribution: str | None = None
    command_line: str | None = None
    drm_debug: str | None = None
    gpus: list[Gpu] = field(default_factory=list)
    connectors: dict[str, str | None] = field(default_factory=dict)
    # The first release recorded none of these four, and then they keep their defaults.
    taint: str | None = None
    machine: str | None = ""
    bios: str | None = ""
    module_options: list[str] | None = None
    boards: list[Board] = field(default_factory=list)
    # These two are only for redaction, and no report shows them.
    host_name: str = ""
    identifiers: Identifiers = field(default_factory=Identifiers)
