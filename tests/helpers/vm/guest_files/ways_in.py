"""Attaches a program that only returns to __drm_dev_dbg, in each way, and runs a command meanwhile.

Usage: ways_in.py COMMAND. Prints JSON, with the number that the command printed for each way.
"""

import json
import os
import struct
import subprocess
import sys
import time
from pathlib import Path

from flightrec.ebpf import loader
from flightrec.linux.syscalls import Buffer, bpf, perf_event_open

FUNCTION = "__drm_dev_dbg"
RETURN_ZERO = struct.pack("<QQ", 0xB7, 0x95)
PROG_LOAD, LINK_CREATE, PERF_EVENT, KPROBE_MULTI, PERF_TYPE_TRACEPOINT = 5, 28, 41, 42, 2
# endbr64, and the call that ftrace patches.
ENTRY_BYTES = 9


def program(attach_type=0):
    code, licence = Buffer(RETURN_ZERO), Buffer(b"GPL")
    fields = loader.KPROBE, len(RETURN_ZERO) // 8, code.address, licence.address, attach_type
    return bpf(PROG_LOAD, Buffer(struct.pack("=IIQQ44xI", *fields)))


def on_the_entry():
    return loader.attach_kprobe(program(), FUNCTION, 0)


def after_the_entry():
    tracefs = Path("/sys/kernel/tracing")
    (tracefs / "kprobe_events").write_text(f"p:after {FUNCTION}+{ENTRY_BYTES}")
    number = int((tracefs / "events/kprobes/after/id").read_text())
    event = perf_event_open(PERF_TYPE_TRACEPOINT, pid=-1, cpu=0, config=number)
    link = bpf(LINK_CREATE, Buffer(struct.pack("=IIII", program(), event, PERF_EVENT, 0)))
    os.close(event)
    assert "OPTIMIZED" in Path("/sys/kernel/debug/kprobes/list").read_text()
    # It is marked at once, and traps until a grace period later.
    time.sleep(5)
    return link


def by_fprobe():
    name = Buffer(FUNCTION.encode())
    names = Buffer(struct.pack("=Q", name.address))
    fields = program(KPROBE_MULTI), KPROBE_MULTI, 1, names.address
    return bpf(LINK_CREATE, Buffer(struct.pack("=I4xI8xIQ", *fields)))


numbers = {}
for way, attach in {
    "none": lambda: os.dup(0),
    "a kprobe on the entry": on_the_entry,
    "kprobe_multi": by_fprobe,
    "an optimized kprobe after the entry": after_the_entry,
}.items():
    link = attach()
    numbers[way] = int(subprocess.check_output(sys.argv[1:]))
    os.close(link)
print(json.dumps(numbers))
