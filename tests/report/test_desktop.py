"""Which display server leads a report's rows."""

from itertools import permutations

import pytest

from flightrec.collect import compositor, packages, software
from flightrec.model.evidence import Subject
from flightrec.model.servers import DisplayServer, ServerState
from flightrec.report.desktop import server_rows
from flightrec.units import SECOND


def server(name, state, since, committed, ended=None):
    times = (time and int(time * SECOND) for time in (since, committed, ended))
    return DisplayServer(name, 2**30 + since, 1000, ServerState(state), *times, program=name)


GREETER, SWAY = server("greeter", "gone", 1, 9, 10), server("sway", "idle", 11, 20)
LEADERS = {
    "in use": (SWAY, GREETER),
    "no frame yet": (server("sway", "idle", 11, None), GREETER),
    "crash replaced": (SWAY, server("greeter", "crashed", 1, 9, 10)),
    "other VT": (SWAY, server("greeter", "switched-away", 1, 9)),
    "switched away": (server("sway", "switched-away", 2, 5), GREETER),
    "stuck": (server("sway", "stopped", 11, 20), server("greeter", "drawing", 1, 29)),
    "crashed": (server("sway", "crashed", 11, 20, 21), server("greeter", "drawing", 1, 29)),
    "all gone": (server("sway", "gone", 11, 20, 21), GREETER),
}


@pytest.mark.parametrize("servers", LEADERS.values(), ids=LEADERS)
def test_the_server_in_use_or_that_failed_leads(servers):
    for stored in map(list, permutations(servers)):
        (_, first), _ = server_rows(stored, 30 * SECOND)
        assert first.startswith("sway, ")
        assert compositor.servers_of(Subject("boot", servers=stored))[0].name == "sway"


def test_a_crash_leads_its_own_incident_after_a_restart():
    crashed = server("kwin", "crashed", 1, 9, 10)

    assert compositor.servers_of(Subject("boot", crashed.pid, servers=[SWAY, crashed])) == [
        crashed,
        SWAY,
    ]


def test_one_that_left_is_not_the_compositor_but_its_logs_are_wanted(monkeypatch, sysfs):
    monkeypatch.setattr(packages, "of_file", lambda path, _: f"{path} 1.0")
    subject = Subject("boot", servers=[GREETER, SWAY])

    evidence = software.describe(subject)

    rows = [text for label, text in evidence.details if label == "Compositor"]
    assert [text.split()[0] for text in rows] == ["sway"]
    assert evidence.software.compositor == "sway 1.0"
    assert compositor.servers_of(subject, with_gone=True) == [SWAY, GREETER]


@pytest.mark.parametrize(("seconds", "words"), [(1.7, ": idle;"), (12, "event unread;")])
def test_a_stored_unread_flip_is_named_only_if_it_had_lasted(seconds, words):
    ((_, text),) = server_rows([server("sway", "flip-unread", 1, 30 - seconds)], 30 * SECOND)

    assert words in text
