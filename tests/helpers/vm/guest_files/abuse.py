"""Misuses a test daemon's socket. Usage: abuse.py SOCKET WAY...

Prints what came of each way as a line of JSON, and keeps its connections until its input ends.
"""

import json
import os
import random
import socket
import sys
from collections import Counter
from contextlib import suppress

PATH = sys.argv[1]
held = []


def connect(*, blocking=True):
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(blocking)
    try:
        connection.connect(PATH)
    except OSError:
        connection.close()
        raise
    return connection


def cause(connection):
    with suppress(ConnectionResetError):
        if reply := connection.recv(1 << 16):
            return json.loads(reply).get("error", {}).get("cause")
    return "no answer"


def ask(data):
    with connect() as connection:
        with suppress(ConnectionError):
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
        return cause(connection)


def garbage():
    noise = random.Random(1)
    starts = (b"", b"FR1\0", b"FR1\0mark\0", b'{"command": ')
    return Counter(ask(start + noise.randbytes(3000)) for start in starts * 25)


def endless():
    with connect() as connection:
        with suppress(ConnectionError):
            while True:
                connection.sendall(b"x" * 65536)
        return cause(connection)


def deaf():
    """Asks, and never reads."""
    for command in ("status", "dump") * 10:
        held.append(connect())
        with suppress(ConnectionError):
            held[-1].sendall(b'{"command": "%b"}\n' % command.encode())


def crowd():
    """Says nothing on hundreds of connections."""
    held.extend(connect() for _ in range(200))
    return cause(held[-1])


def flood():
    """Sends marks until the kernel refuses to connect this user."""
    while True:
        try:
            with connect(blocking=False) as connection:
                connection.send(b"FR1\0mark\0" + b"0\0flood\0" + b"x" * 1000 + b"\0")
        except (BlockingIOError, ConnectionError):
            os.sched_yield()
        except PermissionError:
            return "shut out"


for way in sys.argv[2:]:
    print(json.dumps(globals()[way]()), flush=True)
sys.stdin.read()
