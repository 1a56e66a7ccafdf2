"""Reads the running kernel's names for allocation flags, which %pGg prints.

The bits move between releases. The page allocator's tracepoint publishes the same table
that printf uses, as C expressions.
"""

import re
from pathlib import Path

from ...linux.c_constants import evaluate

_FORMAT_FILE = Path("/sys/kernel/tracing/events/kmem/mm_page_alloc/format")


def read_names() -> list[tuple[int, str]]:
    """Returns each flag's mask and name, or nothing if the table cannot be read."""
    try:
        return parse_names(_FORMAT_FILE.read_text())
    except (OSError, ValueError):
        return []


def parse_names(print_format: str) -> list[tuple[int, str]]:
    table = re.findall(r'\{([^{}"]+),\s*"(\w*GFP_\w+)"\s*\}', print_format)
    return [(evaluate(expression), name) for expression, name in table]
