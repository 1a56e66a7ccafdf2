"""Measures the daemon's start, memory and wake-ups, under the shipped unit."""

import re
from contextlib import closing

from tests.helpers.vm.guest import Guest

from .timing import megabytes

RING_KIB = 8 * 1024
IDLE_SECONDS = 40
BAR_MB = 16
PID = "$(systemctl show -P MainPID flightrec)"
TRIO_ALONE = "import trio; print(open('/proc/self/status').read())"


def wake_ups(guest):
    status = guest.run(f"cat /proc/{PID}/task/*/status")
    return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)))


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
        # Until the crash dump is released and the threads have gone.
        guest.run("sleep 75")
        before = wake_ups(guest)
        guest.run(f"sleep {IDLE_SECONDS}")
        per_second = (wake_ups(guest) - before) / IDLE_SECONDS
        status = guest.run(f"cat /proc/{PID}/status")
        maps = guest.status()["memory"]["maps"]
        peer = megabytes(guest.run(f'/opt/rig/venv/bin/python -c "{TRIO_ALONE}"'), "VmRSS")

    resident, peak = (megabytes(status, field, RING_KIB) for field in ("VmRSS", "VmHWM"))
    figures.show("Python with trio imported", f"{peer:.1f} MB")
    beside = f"{resident:.1f} MB ({resident - peer:.1f} MB more)"
    bar = f"{BAR_MB} MB more", resident - peer <= BAR_MB
    figures.show("resident beside the ring", beside, "8 MB more", resident - peer <= 8, bar=bar)
    figures.show("its maps, with the ring", f"{maps / 1e6:.1f} MB")
    figures.show("at its peak", f"{peak:.1f} MB")
    figures.show("wake-ups a second, while Weston draws", f"{per_second:.2f}", "1", per_second <= 1)
