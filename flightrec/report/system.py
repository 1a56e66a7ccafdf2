"""Words the description of the machine."""

from collections.abc import Iterator

from ..model import Row
from ..model.evidence import MONITORS
from ..model.system import Board, System
from .status import gpu_text


def system_rows(system: System, details: list[Row], *, in_full: bool = True) -> Iterator[Row]:
    """Describes the machine. Without `in_full`, it leaves out what a summary does not need."""
    yield "Kernel", system.kernel
    if system.taint is not None:
        yield "Taint", system.taint or "none"
    yield "System", system.distribution or "unknown"
    for label, text in (("Machine", system.machine), ("BIOS", system.bios)):
        if text:
            yield label, text
    if in_full:
        yield "Booted as", system.command_line or "unknown"
    yield from (("Options", options) for options in system.module_options or ())
    if in_full and system.drm_debug not in (None, "0", "0x0"):
        yield "drm.debug", f"{system.drm_debug}, so the kernel log repeats some ring lines"
    for gpu in system.gpus:
        boards = (_board_text(board) for board in system.boards if board.device == gpu.device)
        yield "GPUs", f"{gpu_text(**vars(gpu))} at {gpu.device}{''.join(boards)}"
    labels = dict.fromkeys(label for label, _ in details if label != MONITORS)
    yield from (row for label in labels for row in details if row[0] == label)
    if in_full:
        yield from (("Connectors", f"{name}: {state}") for name, state in system.connectors.items())
    yield from (row for row in details if row[0] == MONITORS)


def _board_text(board: Board) -> str:
    facts = {"subsystem": board.subsystem, "revision": board.revision, "VBIOS": board.vbios}
    return "".join(f", {name} {value}" for name, value in facts.items() if value)
