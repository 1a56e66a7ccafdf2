"""Writes Perfetto traces. The modules here need an extra: call require_extra() first."""

from ... import extras


def require_extra() -> None:
    extras.require("perfetto", "report.perfetto.writer")
