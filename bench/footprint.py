"""Measures the daemon's start, memory and wake-ups, under the shipped unit."""

import re
from contextlib import closing

from tests.helpers.vm.guest import Guest

from .timing import megabytes

RING_KIB = 8 * 1024
IDLE_SECONDS = 40
BAR_MB = 16
BAR_WAKE_UPS = 2
INSTANCE = "/sys/kernel/tracing/instances/wake-ups"
TRIO_ALONE = "import trio; print(open('/proc/self/status').read())"


def wake_ups(guest, pid):
    """Return how often the daemon's threads go to sleep in `IDLE_SECONDS`.

    The scheduler's events are counted, since /proc forgets the switches of a thread that has ended.
    """
    trace = guest.run(
        f"mkdir {INSTANCE}; cd {INSTANCE}\n"
        "echo 1 > options/event-fork; echo 1 > options/record-tgid\n"
        f"ls /proc/{pid}/task > set_event_pid\n"
        f"echo 1 > events/sched/sched_switch/enable; sleep {IDLE_SECONDS}; echo 0 > tracing_on\n"
        f"cat trace; cd /; rmdir {INSTANCE}"
    )
    sleeps = re.findall(rf"\( *{pid}\) .* prev_state=[SD]", trace)
    assert sleeps, "no sleep of the daemon was traced"
    return len(sleeps)


def seconds_to_start(guest):
    """Return the seconds from systemd's exec to the first recordable message, and to readiness."""
    output = guest.run(
        "systemctl stop flightrec; systemctl start flightrec\n"
        "systemctl show -P ExecMainStartTimestampMonotonic flightrec\n"
        "systemctl show -P ActiveEnterTimestampMonotonic flightrec\n"
        "flightrec trigger now > /dev/null"
    )
    started, ready = (int(microseconds) / 1e6 for microseconds in output.split())
    guest.wait_for_capture()
    incident = guest.json("show")["incident"]
    guest.run(f"flightrec rm {incident['id']}")
    recording = incident["seconds_after_boot"] - incident["status"]["history"]["rare_seconds"]
    return recording - started, ready - started


def starting(figures, guest):
    figures.heading("From start to recording, in the guest (Linux 6.12)")
    guest.run("rm /var/lib/flightrec/probes.json")
    cold, cold_ready = seconds_to_start(guest)
    warm, warm_ready = seconds_to_start(guest)
    figures.show("compiling the probes", f"{cold:.1f} s (answers after {cold_ready:.1f} s)")
    value = f"{warm / cold:.2f} of that (answers after {warm_ready:.1f} s)"
    figures.show("with them cached", value, "0.33", warm <= cold / 3)


def run(figures):
    with closing(Guest("6.12")) as guest:
        guest.install_wheel()
        starting(figures, guest)
        figures.heading("The daemon, after a hang and a dump with a full ring (Linux 6.12)")
        guest.kernel_does("routine 320000", "hang")
        guest.wait_for_capture()
        guest.run("flightrec dump > /dev/null")
        guest.start_weston()
        # Until the crash dump is released and the capture's threads have gone.
        guest.run("sleep 75")
        pid = guest.main_pid("flightrec")
        per_second = wake_ups(guest, pid) / IDLE_SECONDS
        status = guest.run(f"cat /proc/{pid}/status")
        maps = guest.status()["memory"]["maps"]
        peer = megabytes(guest.run(f'/opt/rig/venv/bin/python -c "{TRIO_ALONE}"'), "VmRSS")

    resident, peak = (megabytes(status, field, RING_KIB) for field in ("VmRSS", "VmHWM"))
    figures.show("Python with trio imported", f"{peer:.1f} MB")
    beside = f"{resident:.1f} MB ({resident - peer:.1f} MB more)"
    bar = f"{BAR_MB} MB more", resident - peer <= BAR_MB
    figures.show("resident beside the ring", beside, "8 MB more", resident - peer <= 8, bar=bar)
    figures.show("its maps, with the ring", f"{maps / 1e6:.1f} MB")
    figures.show("at its peak", f"{peak:.1f} MB")
    name = "wake-ups a second, while Weston draws"
    bar = str(BAR_WAKE_UPS), per_second <= BAR_WAKE_UPS
    figures.show(name, f"{per_second:.2f}", "1", per_second <= 1, bar=bar)
