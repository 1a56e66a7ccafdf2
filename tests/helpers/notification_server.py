"""Prints each call that it gets as JSON, and sends the signal that a line of its input names."""

import json
import select
import sys
from contextlib import suppress

from jeepney import DBusAddress, HeaderFields, MessageType, new_method_return, new_signal
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

NAME = "org.freedesktop.Notifications"
OWN = DBusAddress("/org/freedesktop/Notifications", interface=NAME)

with open_dbus_connection() as bus:
    for name in (NAME, "org.freedesktop.FileManager1"):
        bus.send_and_get_reply(message_bus.RequestName(name))
    print("ready", flush=True)
    callers = []
    while True:
        if select.select([sys.stdin], [], [], 0)[0]:
            member, signature, value = json.loads(sys.stdin.readline())
            signal = new_signal(OWN, member, signature, (len(callers), value))
            # As GNOME Shell does, this tells only the caller.
            signal.header.fields[HeaderFields.destination] = callers[-1]
            bus.send(signal)
        with suppress(TimeoutError):
            call = bus.receive(timeout=0.05)
            if call.header.message_type == MessageType.method_call:
                callers.append(call.header.fields[HeaderFields.sender])
                bus.send(new_method_return(call, "u", (len(callers),)))
                print(json.dumps(call.body), flush=True)
