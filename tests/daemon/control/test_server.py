"""The socket of this test's own daemon, under abuse from a local user."""

import json
import os
import re
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import trio
import trio.testing

from flightrec import client
from flightrec.daemon.control import flood_gate, server
from flightrec.daemon.control.commands import MOST_REPORTS_PER_USER

from ...conftest import until
from ...helpers.processes import COMPOSITOR, STRANGER, as_user, stopped
from ...helpers.reports import texts
from ...helpers.vm.payload import GUEST_FILES

PYTHON = ("/usr/bin/python3", "-Ic")
NOT_UNDERSTOOD = "the daemon did not understand the request"


@contextmanager
def abuse(socket_path, *ways, uid=STRANGER):
    script = (GUEST_FILES / "abuse.py").read_text()
    command = as_user(uid, socket_path, *PYTHON, script, socket_path, *ways)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as abuser:
        yield [json.loads(abuser.stdout.readline()) for _ in ways]


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def resident_kib(daemon):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1])


def workers(daemon):
    found = subprocess.run(["pgrep", "-fP", str(daemon.pid), "report.worker"], capture_output=True)
    return len(found.stdout.split())


def test_abuse_is_refused_leaves_nothing_and_costs_others_nothing(daemon, flightrec, socket_path):
    client.status()
    open_before, resident_before = descriptors(daemon), resident_kib(daemon)

    with abuse(socket_path, "garbage", "endless", "deaf", "crowd", "flood") as outcomes:
        garbage, endless, _, crowd, flood = outcomes
        # This is answered after all that was queued.
        client.status()
        assert descriptors(daemon) <= open_before + server.MOST_CONNECTIONS_PER_USER + 1

    assert garbage == {NOT_UNDERSTOOD: 50, "no answer": 50}
    assert endless == NOT_UNDERSTOOD
    assert "32 from one user" in crowd
    assert flood == "shut out"
    until(lambda: descriptors(daemon) <= open_before)
    assert resident_kib(daemon) - resident_before < 4096

    send = (
        "import os, socket; s = socket.socket(socket.AF_UNIX); s.setblocking(False)\n"
        r"s.connect(os.environ['FLIGHTREC_SOCKET']); s.send(b'FR1\0trigger\x000\0wm\0crashed\0')"
    )
    refused = subprocess.run(as_user(STRANGER, socket_path, *PYTHON, send), capture_output=True)
    assert b"PermissionError" in refused.stderr
    subprocess.run(as_user(COMPOSITOR, socket_path, *PYTHON, send), check=True)
    until(lambda: flightrec.json("list")["incidents"])
    assert texts(flightrec.json("show"), "trigger") == ["crashed"]


def test_many_users_together_leave_room_for_root(daemon, socket_path):
    client.status()
    open_before = descriptors(daemon)
    with ExitStack() as stack:
        for uid in range(STRANGER, STRANGER + 10):
            stack.enter_context(abuse(socket_path, "crowd", uid=uid))

        assert descriptors(daemon) <= open_before + server.MOST_CONNECTIONS + 1
        script = (GUEST_FILES / "abuse.py").read_text()
        as_root = as_user(0, socket_path, *PYTHON, script, socket_path, "endless")
        assert json.loads(subprocess.check_output(as_root, input=b"")) == NOT_UNDERSTOOD


def test_readers_that_never_read_hold_few_children_and_none_once_gone(daemon, socket_path):
    for _ in range(200):
        client.mark("\x1b" * 1000)

    with ExitStack() as stack:
        for _ in range(MOST_REPORTS_PER_USER):
            reader = stack.enter_context(socket.socket(socket.AF_UNIX))
            reader.connect(str(socket_path))
            # The default report could fit in the buffers, and let its child end.
            reader.sendall(b'{"command": "dump", "all": true}\n')
        until(lambda: workers(daemon) == MOST_REPORTS_PER_USER)
        with pytest.raises(client.FlightrecError, match="4 reports open"):
            client.call({"command": "list"})

    until(lambda: not workers(daemon))


@pytest.mark.parametrize("padding", [0, server.MAX_REQUEST_BYTES], ids=["read", "left unread"])
def test_a_passed_descriptor_is_neither_kept_nor_waited_for(daemon, socket_path, padding):
    client.status()
    open_before = descriptors(daemon)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as sender:
        # Whoever drops the last reference to this waits an hour for the server to read.
        with socket.create_connection(server.getsockname()) as lingering:
            lingering.setblocking(False)
            with suppress(BlockingIOError):
                while True:
                    lingering.send(bytes(1 << 20))
            lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
            with stopped(daemon):
                sender.connect(str(socket_path))
                sender.sendall(b"x" * padding)
                socket.send_fds(sender, [b"\n"], [lingering.fileno()] * 200)
                lingering.close()

        assert client.status()["version"]
    until(lambda: descriptors(daemon) <= open_before)


@pytest.mark.parametrize("sent", [b"{", b"{}\n"], ids=["never finishes", "never reads"])
def test_a_client_that_stalls_is_dropped_in_the_end(socket_path, sent):
    async def endless_report(request, peer, send):
        while True:
            await send(bytes(1 << 16))

    async def scenario():
        with server.listening(socket_path) as listener, socket.socket(socket.AF_UNIX) as stalled:
            stalled.connect(str(socket_path))
            stalled.sendall(sent)
            with trio.move_on_after(server.READER_SECONDS * 10):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(server.serve, listener, endless_report)
                    await trio.sleep(server.READER_SECONDS * 2)
                    with pytest.raises(BrokenPipeError):
                        stalled.send(b" ")

    trio.run(scenario, clock=trio.testing.MockClock(autojump_threshold=0))


@pytest.fixture
def may_write(socket_path):
    def check(uid):
        return not subprocess.run(as_user(uid, socket_path, "test", "-w", socket_path)).returncode

    return check


def test_a_user_who_keeps_the_daemon_busy_is_shut_out(socket_path, may_write):
    async def scenario():
        async with trio.open_nursery() as nursery:
            gate = flood_gate.FloodGate(str(socket_path), nursery)
            for second in range(20):
                assert may_write(STRANGER) == (second < 13)
                gate.note_work(STRANGER, 0.5)
                gate.note_work(COMPOSITOR, 0.19)
                await trio.sleep(1)
            assert may_write(COMPOSITOR)

    with server.listening(socket_path):
        trio.run(scenario, clock=trio.testing.MockClock(autojump_threshold=0))


def test_a_backlog_shuts_a_user_out_and_not_for_good(socket_path, may_write):
    async def scenario():
        async with trio.open_nursery() as nursery:
            gate = flood_gate.FloodGate(str(socket_path), nursery)
            for _ in range(3):
                gate.note_empty_queue()
                for _ in range(flood_gate.MOST_QUEUED_PER_USER):
                    gate.note_connection(STRANGER)
            assert may_write(STRANGER)
            gate.note_connection(STRANGER)
            assert (may_write(STRANGER), may_write(COMPOSITOR)) == (False, True)
        assert may_write(STRANGER)

    with server.listening(socket_path):
        trio.run(scenario, clock=trio.testing.MockClock(autojump_threshold=0))
