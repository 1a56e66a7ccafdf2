"""Which incident a report leads with, and which explains the end of a boot."""

from types import SimpleNamespace

import pytest

from flightrec.linux import clock
from flightrec.model.incident import Kind, Manifest, ProcessRole
from flightrec.model.outcomes import State
from flightrec.model.servers import Key, Press
from flightrec.store import leading
from flightrec.units import SECOND


def at(seconds, kind, state="unknown", frame=None, boot="a", **fields):
    time = seconds * SECOND
    return Manifest(
        kind=Kind(kind),
        outcome_state=State(state),
        boot_id=boot,
        monotonic_time=time,
        latest_signal_time=time,
        last_frame=frame and frame * SECOND,
        **fields,
    )


@pytest.mark.parametrize(
    ("manifests", "lead"),
    [
        ([at(10, "hang", "recovered"), at(50, "crash")], 1),
        ([at(10, "hang", "dead"), at(5000, "crash")], 0),
        ([at(10, "hang", "dead"), at(100, "display"), at(200, "crash")], 0),
        ([at(10, "hang", "dead"), at(50, "crash", boot="b")], 1),
        # The screen is on another GPU, or came back without a word.
        ([at(10, "hang", "dead"), at(100, "crash", frame=99)], 1),
        ([at(10, "hang"), at(100, "crash", frame=9)], 0),
        ([at(10, "hang"), at(1000, "crash")], 1),
        ([at(10, "hang"), at(100, "hang")], 1),
        ([at(10, "display"), at(140, "hang")], 0),
        ([at(10, "display"), at(11, "hang")], 1),
        ([at(10, "hang"), at(11, "display")], 0),
        ([at(10, "crash"), at(50, "crash")], 1),
        ([at(10, "fault"), at(50, "crash")], 1),
        ([at(10, "hang", "recovered"), at(456, "unclean")], 1),
        ([at(10, "crash"), at(50, "display", is_glitch=True), at(90, "requested")], 0),
        ([at(10, "crash"), at(50, "hang", is_uncertain=True)], 0),
        ([at(10, "crash"), at(50, "requested", process_role=ProcessRole.UNIT)], 1),
        ([at(10, "requested"), at(50, "display", is_glitch=True)], 0),
    ],
)
def test_the_latest_real_failure_leads_or_else_its_cause(manifests, lead):
    incidents = [SimpleNamespace(manifest=manifest) for manifest in manifests]

    assert leading.that_matters(incidents) is incidents[lead]


@pytest.mark.parametrize(
    ("manifest", "end", "frame", "explains"),
    [
        (at(10, "hang", "recovered"), 30, 29, True),
        (at(10, "hang", "recovered"), 456, None, False),
        (at(10, "hang"), 9000, 9, True),
        (at(10, "hang"), 9000, 8000, False),
        (at(10, "display"), 9000, None, True),
        (at(10, "display", is_glitch=True), 11, None, False),
        (at(10, "crash"), 200, 9, True),
        (at(10, "crash"), 200, 100, False),
        (at(10, "crash"), 9000, None, False),
    ],
)
def test_what_explains_an_unclean_end(manifest, end, frame, explains):
    assert leading.explains_end(manifest, end * SECOND, frame and frame * SECOND) == explains


@pytest.mark.parametrize(
    ("manifest", "leads"),
    [
        (at(10, "crash"), True),
        (at(900, "hang", "recovered"), True),
        (at(10, "hang", "recovered"), False),
        (at(999, "requested"), False),
        (at(10, "crash", boot="older"), False),
        (at(10, "crash", boot=clock.boot_id()), True),
    ],
)
def test_what_leads_over_the_button_that_ended_the_last_boot(manifest, leads):
    assert leading.leads_over(manifest, "a", Press(Key.POWER_BUTTON, 1000 * SECOND, [])) == leads
