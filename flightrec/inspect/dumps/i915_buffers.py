"""Reads the data that follows a buffer's header in an i915 error state."""

import re

from .contents import CUT_SHORT, Contents, Decoded, past_hex_blocks

_PAGE = 4096
_PAGE_SIZES = re.compile(rb"(?:gtt_page_sizes = 0x[0-9a-f]{8}\n)?")
_AFTER_HEX = re.compile(rb"\n(?![0-9a-f]{8} {1,2}:)")
# Before ascii85, the start of a status page or context was printed four words to a line.
_ROWS = re.compile(rb"(?:\[[0-9a-f]{4}\](?: [0-9a-f]{8}){4}\n){1,256}")
_ROWS_PRINTED = 1024


def read_data(text: bytes, start: int, contents: Contents) -> tuple[Decoded, int]:
    """Decodes the data at `start`, the line after a header, and returns where the next line is."""
    if page_sizes := _PAGE_SIZES.match(text, start):
        start = page_sizes.end()
    unit = _PAGE
    if text.startswith((b":", b"~"), start):
        end = text.find(b"\n", start) + 1 or len(text)
        is_compressed = text.startswith(b":", start)
        decoded = contents.ascii85(text[start + 1 : end], is_compressed=is_compressed)
        if is_compressed:
            return decoded, end
        may_go_on = not text.endswith(b"\n", start, end)
    else:
        if rows := _ROWS.match(text, start):
            words = [word for row in rows[0].splitlines() for word in row.split()[1:]]
            lines = b"".join(b"%08x :  %s\n" % (4 * n, word) for n, word in enumerate(words))
            end, unit = rows.end(), _ROWS_PRINTED
        else:
            after = _AFTER_HEX.search(text, past_hex_blocks(text, start) - 1)
            end = after.end() if after else len(text)
            lines = text[start:end]
        decoded = contents.hex(lines)
        may_go_on = text.find(b"\n", end) < 0
    if not decoded.damage and not decoded.size:
        return decoded._replace(damage="its data is missing"), end
    # These forms do not mark their end, but the kernel writes whole pages.
    if not decoded.damage and (may_go_on or decoded.size % unit):
        return decoded._replace(damage=CUT_SHORT), end
    return decoded, end
