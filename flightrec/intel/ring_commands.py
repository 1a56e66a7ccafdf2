"""Defines the kernel's ring commands, which genxml can lack because Mesa never sends them."""

from xml.etree.ElementTree import Element, SubElement

# As in the kernel's intel_gpu_commands.h, for gen 4 and later.
_OPCODES = {
    "MI_NOOP": 0x00,
    "MI_USER_INTERRUPT": 0x02,
    "MI_WAIT_FOR_EVENT": 0x03,
    "MI_ARB_CHECK": 0x05,
    "MI_REPORT_HEAD": 0x07,
    "MI_ARB_ON_OFF": 0x08,
    "MI_BATCH_BUFFER_END": 0x0A,
    "MI_SUSPEND_FLUSH": 0x0B,
    "MI_DISPLAY_FLIP": 0x14,
    "MI_SET_CONTEXT": 0x18,
    "MI_STORE_DATA_INDEX": 0x21,
    "MI_BATCH_BUFFER_START": 0x31,
}
_FIRST_WITH_OPERANDS = 0x10


def as_genxml() -> dict[tuple[str, str], Element]:
    return {("instruction", name): _instruction(name, code) for name, code in _OPCODES.items()}


def _instruction(name: str, opcode: int) -> Element:
    element = Element("instruction", name=name, length="1", bias="2")
    SubElement(element, "field", name="Opcode", start="23", end="31", default=str(opcode))
    if opcode >= _FIRST_WITH_OPERANDS:
        SubElement(element, "field", name="DWord Length", start="0", end="5")
        operands = SubElement(element, "group", count="0", start="32", size="32")
        SubElement(operands, "field", name="Operand", start="0", end="31", type="offset")
    return element
