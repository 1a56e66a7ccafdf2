"""Tells the generation of an Intel GPU from its PCI id or its name."""

import re

from ..errors import FlightrecError

# PCI device ids, as of Linux 7.3. "2a:02,12" is 0x2a02 and 0x2a12, and "0-3" is a range.
_DEVICES = {
    10: "11:32 71:21,23,25",
    20: "25:62,72 35:77,82,8e",
    30: "25:82,8a,92 27:72,a2,ae 29:b2,c2,d2 a0:01,11",
    40: "29:72,82,92,a2 2a:02,12",
    45: "2a:42 2e:02,12,22,32,42,92",
    50: "00:42,46",
    60: "01:02,06,0a,12,16,22,26",
    70: "01:52,56,5a,62,66,6a 0f:30-33",
    75: "04,0a,0c,0d:02,06,0a,0b,0e,12,16,1a,1b,1e,22,26,2a,2b,2e",
    80: "16:02,06,0a,0b,0d,0e,12,16,1a,1b,1d,1e,22,26,2a,2b,2d,2e,32,36,3a,3b,3d,3e 22:b0-b3",
    90: """19:02,06,0a,0b,0e,12,13,15-17,1a,1b,1d,1e,21,23,26,27,2a,2b,2d,32,3a,3b,3d
        0a:84 1a,31,5a:84,85 59:02,06,08,0a,0b,0e,12,13,15-17,1a-1e,21,23,26,27,3b 87:c0,ca
        3e:90-94,96,98-9c,a0-a9 9b:21,41,a2,a4,a5,a8,aa,ac,c2,c4-c6,c8,ca,cc,e6,f6""",
    100: "5a:40-42,44,49,4a,4c,50-52,54,59,5a,5c",
    110: "8a:50-54,56-5d,70,71 45:41,51,55,57,70,71 4e:51,55,57,61,71",
    120: """9a:40,49,59,60,68,70,78,c0,c9,d9,f8 4c:80,8a-8c,90,9a 49:05-09
        46:26,28,2a,80,82,88,8a,8b,90,92,93,a0-a3,a6,a8,aa,b0-b3,c0-c3,d0-d4
        a7:20,21,80-83,88-8b,a0,a1,a8-ad""",
    125: """56:90-97,a0-a6,b0-b3,ba-c2 7d:40,41,45,51,55,60,67,d1,d5 b6:40
        0b:69,6e,d4-db,e0,e1,e5""",
    200: "64:20,a0,b0 e2:02,09,0b-0d,10-12,16,20-23",
    300: "b0:80-87,8f,90,a0,b0 fd:80,81 d7:40-43,45,4a,4b",
    350: "67:4c-50 d7:50-57,5f",
}


def _bytes_in(text: str) -> list[int]:
    ranges = (item.partition("-") for item in text.split(","))
    return [n for low, _, high in ranges for n in range(int(low, 16), int(high or low, 16) + 1)]


_GENERATION_OF = {
    high << 8 | low: generation
    for generation, groups in _DEVICES.items()
    for highs, lows in (group.split(":") for group in groups.split())
    for high in _bytes_in(highs)
    for low in _bytes_in(lows)
}


def generation_of(pci_id: int) -> int | None:
    return _GENERATION_OF.get(pci_id)


def generation_name(generation: int) -> str:
    return f"{generation / 10:g}"


def parse_generation(text: str) -> int:
    """Parses "9", "gen9" or "12.5", or a PCI id such as "0x9a49" or "8086:9a49"."""
    word = text.strip().lower()
    names = ", ".join(map(generation_name, _DEVICES))
    if match := re.fullmatch(r"(?:8086:)?(?:0x)?([0-9a-f]{4})|0x([0-9a-f]{1,3})", word):
        if generation := generation_of(int(match[1] or match[2], 16)):
            return generation
        raise FlightrecError(
            f"{text!r} is not the PCI id of an Intel GPU that flightrec knows",
            f"Give its generation instead: one of {names}.",
        )
    match = re.fullmatch(r"(?:gen|gfx)? ?([0-9]{1,2})(?:\.([0-9]))?", word)
    if match and (named := int(match[1] + (match[2] or "0"))) in _DEVICES:
        return named
    raise FlightrecError(
        f"{text!r} is not a generation of Intel GPU",
        f"Give one of {names}, or the PCI id from lspci -nn, such as 8086:9a49.",
    )
