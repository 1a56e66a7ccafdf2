"""Interprets an i915 error state: which engine hung, for whom, and whether the dump is whole."""

import re
from collections.abc import Iterator

from ...detect.log_lines import signal_in
from .contents import Contents
from .devcoredump import release, rows, versions
from .i915_lines import Lines
from .i915_names import KINDS, engine_name, modern_name
from .model import Dump, Engine

_DAMAGED_BUFFERS_NAMED = 3
_FIRST_WITH_PARAMETERS = (4, 11)
_FAULT_REGISTERS = ("EIR", "PGTBL_ER", "ERROR")
_FAULT_IS_VALID = 1
# Old dumps list the render engine's other INSTDONE registers by number, and 0 if there is none.
_NUMBERED_INSTDONE = ("INSTDONE_1", "INSTDONE_2", "INSTDONE_3")


def parse(text: bytes, contents: Contents) -> Dump:
    """Parses an error state from its first line. It may be cut anywhere, or go on with prose."""
    lines = Lines(text, contents)
    lines.read()
    engines = list(lines.engines.values())
    for engine in _hung_among(engines, lines):
        engine.is_hung = True
    for engine in engines:
        _complete(engine, lines)
    owners = [(lines.process, lines.pid), *((e.process, e.pid) for e in engines if e.is_hung)]
    process, pid = next((owner for owner in owners if owner[1]), (None, None))
    logged = signal_in(f"drm/i915: {lines.headline or ''}", 0)
    pci_id = re.fullmatch("0x[0-9a-f]{4}", lines.fields.get("PCI ID", ""))
    dump = Dump(
        driver="i915",
        kind="hang",
        failure=logged.failure if logged and logged.failure else "gpu-hang",
        signal=lines.headline or "i915 error state",
        pci_id=int(pci_id[0], 16) if pci_id else None,
        kernel=lines.fields.get("Kernel", "").partition(" ")[0] or None,
        process=process,
        pid=pid,
        stamp=lines.fields.get("Time"),
        gaps=list(_gaps(lines)),
        engines=engines,
        buffers=lines.buffers,
    )
    _describe(dump, lines)
    return dump


def _hung_among(engines: list[Engine], lines: Lines) -> list[Engine]:
    """Picks the engines that hung, by the best evidence that the dump has."""
    if marked := [engine for engine in engines if engine.is_hung]:
        return marked
    listed = re.search(r"(?:[Hh]ang|progress|hung|heartbeat) on (.*)", lines.reason)
    names = [modern_name(engine_name(name)) for name in listed[1].split(", ")] if listed else []
    if named := [engine for name, engine in lines.engines.items() if name in names]:
        return named
    # While the hash began with 0x, the number before it meant other things.
    if code := re.match(r"GPU HANG: ecode \d+:([0-9a-f]+):[0-9a-f]{8}", lines.headline or ""):
        return [engine for engine in engines if int(code[1], 16) >> KINDS.index(engine.kind) & 1]
    return lines.active or [
        e for e in engines if any(request.is_complete is False for request in e.requests)
    ]


def _complete(engine: Engine, lines: Lines) -> None:
    for request in engine.requests:
        request.process = lines.process_names.get(request.pid or 0)
    if engine.kind == "render":
        for name in _NUMBERED_INSTDONE:
            if value := lines.registers.get(name):
                engine.registers[name] = value


def _gaps(lines: Lines) -> Iterator[str]:
    damaged = [buffer for buffer in lines.buffers if buffer.damage]
    for buffer in damaged[:_DAMAGED_BUFFERS_NAMED]:
        yield f"The {buffer.name} buffer at {buffer.address:#x} is damaged: {buffer.damage}."
    if more := len(damaged[_DAMAGED_BUFFERS_NAMED:]):
        yield f"Other damaged buffers: {more}."
    if lines.fields.get("Coverage") == "partial-capture":
        yield "GuC captured only some of the registers."
    kernel = release(lines.fields.get("Kernel"))
    is_old = not kernel or kernel < _FIRST_WITH_PARAMETERS
    if not lines.has_parameters and not (is_old and lines.has_display):
        closing = "display's registers" if kernel and is_old else "module's parameters"
        yield f"It ends before the {closing}, which close a whole dump."
        return
    # Someone may have cut out the middle, or the kernel could not collect it.
    batches = {(buffer.engine, buffer.address) for buffer in lines.buffers}
    for engine in lines.engines.values():
        if not engine.registers:
            yield f"It lacks the registers of {engine.name}."
        if any((engine.name, address) not in batches for address in engine.batches):
            yield f"It lacks the batch of {engine.name}."


def _describe(dump: Dump, lines: Lines) -> None:
    fields, firmware = lines.fields, dict(lines.firmware)
    if fields.get("DMC fw version", "0.0") != "0.0":
        firmware["DMC"] = fields["DMC fw version"]
    faults = {name: value for name in _FAULT_REGISTERS if (value := lines.registers.get(name))}
    for engine in dump.engines:
        if engine.registers.get("FAULT_REG", 0) & _FAULT_IS_VALID:
            faults[f"{engine.name} FAULT_REG"] = engine.registers["FAULT_REG"]
    # It keeps its value after the fault has been cleared.
    if faults and (address := lines.registers.get("FAULT_TLB_DATA")):
        faults["FAULT_TLB_DATA"] = address
    fault_registers = {name: f"{value:#010x}" for name, value in faults.items()}
    resets = fields.get("Reset count", "")
    reset_count = int(resets) if re.fullmatch("[0-9]{1,10}", resets) else None
    dump.details = {
        "platform": fields.get("Platform"),
        "reset_count": reset_count,
        "firmware": firmware,
        "guc_capture": fields.get("Coverage"),
        "fault_registers": fault_registers,
    }
    dump.rows = rows(
        ("Platform", fields.get("Platform")),
        ("Resets", f"{reset_count} before this dump" if reset_count else None),
        ("Firmware", versions(firmware)),
        ("Faults", versions(fault_registers)),
    )
