"""The prefilter's keywords, which are derived from the rules."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flightrec.inspect.logs import patterns, reader

from .reading import journal


@pytest.mark.parametrize("pattern", dict.fromkeys(reader.all_patterns()))
@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_whatever_a_rule_matches_has_a_keyword(pattern, data):
    ascii_only = st.characters(codec="ascii")
    # What a rule looks around at is not part of its match.
    source = re.sub(r"\(\?<?=(\\.|[^()\\]|\([^()]*\))*\)", "", pattern)
    text = data.draw(st.from_regex(source, fullmatch=True, alphabet=ascii_only))

    assert any(word in text.lower() for word in reader.keywords())


@pytest.mark.parametrize(
    ("pattern", "added"),
    [
        (r"ring \d+ timed out", set()),
        (r"engine (timeout )?stopped", {"stopped"}),
        (r"(?!timeout)stopped|frozen", {"stopped", "frozen"}),
        (r"(?P<a>frozen|[(|]stopped\))+", {"frozen", "stopped)"}),
        (r"frozen?", {"froze"}),
        (r"(a)?(?(1)timeout)\w", {""}),
    ],
)
def test_only_what_every_match_has_is_chosen(pattern, added):
    assert set(patterns.keywords([pattern])) - set(patterns.TELLING) == added


def test_ordinary_lines_have_no_keyword():
    log = journal(["usb 1-4: new device", "amdgpu 0000:03:00.0: [drm] GPU posted", "CPU: 3 is up"])

    assert [word for word in reader.keywords() if word in log.lower()] == []
