"""Usage: python -m bench [NAME...]. Exits 1 if a figure misses its target."""

import compileall
import sys
from pathlib import Path

import flightrec

from . import (
    activity,
    capture,
    client_start,
    dumps,
    footprint,
    history,
    intel,
    message_cost,
    saved_logs,
)
from .figures import Figures

BENCHMARKS = {
    m.__name__.rpartition(".")[2]: m
    for m in (
        client_start,
        capture,
        saved_logs,
        message_cost,
        activity,
        history,
        footprint,
        intel,
        dumps,
    )
}

# As installing does. PYTHONDONTWRITEBYTECODE would have every timed command compile the sources.
compileall.compile_dir(Path(flightrec.__file__).parent, quiet=1)

figures = Figures()
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name].run(figures)
if figures.missed:
    sys.exit(f"\nMissed: {'; '.join(figures.missed)}")
