"""What keeps one local user from crowding out the others."""

import grp
from types import SimpleNamespace

import trio
import trio.testing

from flightrec.daemon.control import access
from flightrec.daemon.rate_limit import RateLimit
from flightrec.daemon.runtime_state import MOST_CHARACTERS, MOST_NOTES, RuntimeState
from flightrec.model import Entry


def test_a_rate_limit_allows_a_burst_and_then_a_trickle_for_each_user():
    async def scenario():
        limit = RateLimit(burst=3, seconds_each=20)
        assert [limit.spend(1000) for _ in range(4)] == [0, 0, 0, 20]
        assert limit.spend(1001) == 0
        await trio.sleep(20)
        assert [limit.spend(1000) for _ in range(2)] == [0, 20]

    trio.run(scenario, clock=trio.testing.MockClock(autojump_threshold=0))


def test_a_flood_of_marks_pushes_out_only_its_own():
    state = RuntimeState()
    state.add(Entry(0, "mark", "precious"), author=1000)

    for n in range(MOST_NOTES + 10):
        state.add(Entry(n, "mark", "noise"), author=1001)

    assert (len(state.notes), state.notes_dropped) == (MOST_NOTES, 11)
    assert state.notes[0].text == "precious"


def test_long_marks_are_bounded_by_their_size():
    state = RuntimeState()
    for n in range(400):
        state.add(Entry(n, "mark", "precious"), author=1000)

    for n in range(300):
        state.add(Entry(n, "mark", "x" * 1024), author=1001)

    kept = [note.text for note in state.notes]
    assert MOST_CHARACTERS - 1024 < len("".join(kept)) <= MOST_CHARACTERS
    assert kept.count("precious") == 400


def test_many_requests_make_one_lookup_of_the_group(monkeypatch):
    lookups = []
    monkeypatch.setattr(access, "_group", access._GroupLookup())
    monkeypatch.setattr(
        grp, "getgrnam", lambda name: lookups.append(name) or SimpleNamespace(gr_gid=77)
    )

    async def ask(gid):
        peer = access.Peer(1, 54321, frozenset([gid]), None)
        assert await access.is_administrator(peer) == (gid == 77)

    async def scenario():
        async with trio.open_nursery() as nursery:
            for gid in range(100):
                nursery.start_soon(ask, gid)

    trio.run(scenario)
    assert lookups == ["flightrec"]
