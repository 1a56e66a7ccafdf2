"""Checking who may do what stays cheap."""

import grp
from types import SimpleNamespace

import trio
import trio.testing

from flightrec.daemon.control import access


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
