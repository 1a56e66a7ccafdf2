"""Hides kernel addresses, which give away where the kernel lies in memory.

A GPU's addresses and registers can have the same digits, and stay.
"""

import re

from ..detect.subsystems import LINE_START
from .placeholders import Placeholders
from .rule import HEX, Match, Rule, as_kind, before

# x86-64's direct map, vmalloc area and code. Mesa and the drivers put nothing of a GPU's there.
_KERNEL_ONLY_RANGE = re.compile(r"ffff(?:8[89a-f]|[9a-e]|ffff[89a-e])")
# Small negative numbers and masks.
_NO_ADDRESS = re.compile(r"f{12}.*|f+[8ce]?0*|[0f]+")
_SAYS_CPU = re.compile(
    r"(?:\b(?:r[a-d]x|r[sd]i|r[bsi]p|r\d\d?|cr2|dr\d|(?:knl)?[fg]s|x\d\d?|sp|lr|pc|fp"
    r"|e?ra|epc|[gt]p|[ast]\d\d?|badaddr|nip|ctr) ?: {0,2}(?:\w{4}:)?|\[<|\? "
    r"|(?:virtual|canonical|for|buggy) address:? |in range \[(?:\w+-)?|stack.{0,40}"
    r"|^(?:<\d>)?(?:\[[^\]]*\])* ?|\b[0-9a-f]{16} )(?:0x)?$|\bgpr\d\d: "
)
_SAYS_GPU = re.compile(r"(?:iova|\bva|gpu.?addr\w*|gtt\w*|offset|modifier)[ =:]+$|fault.*\] at $")
_WORD_32 = rf"(?:bf|[c-f]{HEX}){HEX}{{6}}"


def _address_64(match: Match, placeholders: Placeholders) -> str | None:
    digits = match["it"][-16:].lower()
    if _NO_ADDRESS.fullmatch(digits):
        return None
    lead = before(match, 80)
    if _SAYS_GPU.search(lead):
        return None
    # The kernel prints its own addresses bare, and drivers print a GPU's after 0x.
    is_bare = len(match["it"]) == len(digits) and digits.startswith("ffff")
    if is_bare or _KERNEL_ONLY_RANGE.match(digits) or _SAYS_CPU.search(lead):
        return placeholders("address", digits)
    return None


def _addresses_32(match: Match, placeholders: Placeholders) -> str:
    """Hides those of the matched 32-bit words that point into the kernel."""

    def hide(word: Match) -> str:
        return word[0] if word[1].startswith("ffff") else placeholders("address", word[1])

    return re.sub(rf"\b(?:0x)?({_WORD_32})\b", hide, match["it"])


# The top of a 64-bit address space, perhaps with a tag; then PowerPC's and LoongArch's kernels.
_TOP = f"(?:ff{HEX}{HEX}|f{HEX}ff|c00[08c]|9000){HEX}{{12}}"
RULES = (
    Rule(
        f"f{HEX}{{15}} c00[08c]{HEX}{{12}} 9000{HEX}{{12}}",
        rf"(?<!\w)(?P<it>(?:0x)?{_TOP})(?!\w)",
        _address_64,
    ),
    Rule("offset:", rf"Kernel Offset: (?P<it>0x{HEX}+)", as_kind("address")),
    Rule(
        r"\[< \be(?:[a-d]x|[sd]i|[bsi]p): cr2: "
        r"\br\d\d?(?![^\s:]) \bsp\b \bip\b \bfp\b stack virtual",
        r"(?:\[<|(?-i:\b(?:E[A-D]X|E[SD]I|E[BSI]P|CR2): |\b(?:r\d |r10|[sif]p ): ?|\br\d\d?:)"
        r"|at virtual address |stack(?: limit = |: \(|\())"
        rf"(?P<it>(?:0x)?{_WORD_32}\b(?: to 0x{HEX}{{8}}\b)?)",
        _addresses_32,
    ),
    # A row of a 32-bit Arm stack.
    Rule(
        rf"0:(?<=\b{HEX}{{2}}[02468ace]0:)(?!\S)",
        rf"{LINE_START}{HEX}{{3}}0:(?P<it>(?: {{1,64}}{HEX}{{8}}\b){{1,8}})(?=\s*$|\n)",
        _addresses_32,
    ),
)
