"""Loads the definitions and the disassembler for each generation that a log has."""

from pathlib import Path
from typing import NamedTuple

from ...errors import FlightrecError
from ..definitions import Definitions, load
from ..devices import generation_name, generation_of
from ..shaders import Disassembler

# A GPU that is not known is most likely a new one.
_ASSUMED_GENERATION = 125


class Decoder(NamedTuple):
    definitions: Definitions
    disassembler: Disassembler
    # Why commands are shown as raw dwords, if they are.
    notice: str | None


class Decoders:
    def __init__(self, genxml: Path | None) -> None:
        self._genxml = genxml
        self._loaded: dict[int | None, Decoder] = {}

    def of(self, pci_id: int | None) -> Decoder:
        generation = None if pci_id is None else generation_of(pci_id)
        if generation not in self._loaded:
            self._loaded[generation] = self._load(generation, pci_id)
        return self._loaded[generation]

    def _load(self, generation: int | None, pci_id: int | None) -> Decoder:
        if generation is None:
            cause = (
                "the log does not say which GPU a batch is for."
                if pci_id is None
                else f"PCI id {pci_id:04x} is not a GPU that this release knows. Upgrade flightrec."
            )
            return _raw(_ASSUMED_GENERATION, f"Commands are shown as raw dwords: {cause}")
        try:
            return Decoder(load(generation, self._genxml), Disassembler(generation), None)
        except FlightrecError as error:
            if self._genxml:
                raise
            name = generation_name(generation)
            return _raw(generation, f"Gen {name} commands are shown as raw dwords: {error}")


def _raw(generation: int, notice: str) -> Decoder:
    return Decoder(Definitions.none(generation), Disassembler(generation), notice)
