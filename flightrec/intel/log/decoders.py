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
    generation: int
    definitions: Definitions
    disassembler: Disassembler


class Decoders:
    def __init__(self, genxml: Path | None) -> None:
        self._genxml = genxml
        self._loaded: dict[int | None, Decoder] = {}
        # For the caller to show and clear.
        self.notices: list[str] = []

    def of(self, pci_id: int | None) -> Decoder:
        generation = None if pci_id is None else generation_of(pci_id)
        if generation not in self._loaded:
            definitions = self._definitions(generation, pci_id)
            known = generation or _ASSUMED_GENERATION
            self._loaded[generation] = Decoder(known, definitions, Disassembler(known))
        return self._loaded[generation]

    def _definitions(self, generation: int | None, pci_id: int | None) -> Definitions:
        if generation is None:
            cause = (
                "the log does not say which GPU a batch is for."
                if pci_id is None
                else f"PCI id {pci_id:04x} is not a GPU that this release knows. Upgrade flightrec."
            )
            self.notices.append(f"Commands are shown as raw dwords: {cause}")
            return Definitions.none(_ASSUMED_GENERATION)
        try:
            return load(generation, self._genxml)
        except FlightrecError as error:
            if self._genxml:
                raise
            name = generation_name(generation)
            self.notices.append(f"Gen {name} commands are shown as raw dwords: {error}")
            return Definitions.none(generation)
