"""Sets the DPMS mode of KWin's output, for which it has only a Wayland protocol. 0 is on."""

import socket
import struct
import sys

DISPLAY, REGISTRY, OUTPUT, MANAGER, DPMS = 1, 2, 4, 5, 6


def send(target, opcode, *words, text=b""):
    body = struct.pack(f"={len(words)}I", *words) + text
    server.sendall(struct.pack("=IHH", target, opcode, 8 + len(body)) + body)


def events_until(callback):
    send(DISPLAY, 0, callback)
    while (head := struct.unpack("=IHH", replies.read(8)))[0] != callback:
        yield head[0], replies.read(head[2] - 8)
    replies.read(4)


server = socket.socket(socket.AF_UNIX)
server.connect("/run/user/1000/wayland-0")
replies = server.makefile("rb")
send(DISPLAY, 1, REGISTRY)
offers = {body[8:].partition(b"\0")[0]: body for to, body in events_until(3) if to == REGISTRY}
for name, new in ((b"wl_output", OUTPUT), (b"org_kde_kwin_dpms_manager", MANAGER)):
    send(REGISTRY, 0, text=offers[name][:-4] + struct.pack("=II", 1, new))
send(MANAGER, 0, DPMS, OUTPUT)
send(DPMS, 0, int(sys.argv[1]))
list(events_until(7))
