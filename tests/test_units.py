"""Durations, as people type them."""

import pytest

from flightrec.errors import FlightrecError
from flightrec.units import counted, parse_seconds


def test_durations():
    assert [parse_seconds(text) for text in ("30", "30s", "1.5m", "2 H")] == [30, 30, 90, 7200]
    for text in ("", "0", "-5s", "soon", "nan", "1e9"):
        with pytest.raises(FlightrecError, match="is not a duration"):
            parse_seconds(text)


def test_plurals():
    assert [counted(n, "line") for n in (0, 1, 1000)] == ["0 lines", "1 line", "1,000 lines"]
    assert [counted(n, "process") for n in (1, 2)] == ["1 process", "2 processes"]
