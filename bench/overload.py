"""Times a signal until the ring is on disk in an overloaded guest, and a capture's CPU time."""

import statistics
from contextlib import closing

from tests.helpers.vm.guest import STATE, Guest

ROUNDS = 3
BACKGROUND = "systemd-run --quiet --collect --slice load --property IgnoreSIGPIPE=no"
SPIN = "while :; do :; done"
# All but a few MB of what is available is taken, and files that do not fit are read over and over.
HOARD = """import re, time
free = int(re.search(r'MemAvailable: +(\\d+)', open('/proc/meminfo').read())[1])
held = b'x' * (free - 20_000 << 10); open('/run/loaded', 'w'); time.sleep(900)"""
LOADS = {
    "idle": "",
    "20 busy loops": f"{BACKGROUND} sh -c 'for n in $(seq 20); do {SPIN} & done; wait'",
    "20 busy services": f"for n in $(seq 20); do {BACKGROUND} sh -c '{SPIN}'; done",
    "memory pressure": f"""rm -f /run/loaded; {BACKGROUND} python3 -c "{HOARD}"
        until [ -e /run/loaded ]; do sleep 1; done
        {BACKGROUND} sh -c 'while :; do cat /usr/lib/*/libLLVM* > /dev/null; done'""",
    "a busy disk": f"""for n in 1 2 3 4; do {BACKGROUND} sh -c "while :; do
        dd if=/dev/zero of=/var/tmp/load$n bs=1M count=200 status=none; sync; done"; done""",
}
# Gives each collector a Python of its own.
WITHOUT_FORKS = """
from flightrec import cli
from flightrec.daemon.capture import fork_server
send = fork_server.ForkServer._send
def send_to_a_new_one(self, *request):
    self._requests = None
    send(self, *request)
fork_server.ForkServer._send = send_to_a_new_one
cli.main(["daemon"])
"""


def seconds_to_disk(guest, load):
    guest.fresh_daemon()
    guest.kernel_does("routine 320000")
    # An incident's directory gets its name once the ring is synced.
    named = guest.run(
        f"{load}\nsleep 8; echo hang > /dev/fr_test\n"
        f"until compgen -G '{STATE}/incidents/*' > /dev/null; do sleep 2; done\n"
        f"systemctl stop load.slice; rm -f /var/tmp/load*; stat -c %.6Z {STATE}/incidents",
        seconds=900,
    )
    guest.wait_for_capture()
    return float(named) - guest.stored()[0].manifest.time.timestamp()


def cpu_seconds_of_a_capture(guest):
    def used():
        return int(guest.run("systemctl show -P CPUUsageNSec flightrec")) / 1e9

    guest.fresh_daemon()
    guest.run("sleep 45")
    before = used()
    guest.kernel_does("hang")
    guest.wait_for_capture()
    return used() - before


def capture_cpu(figures, guest):
    figures.heading("CPU time from a signal to a complete incident, beside Weston")
    guest.start_weston()
    guest.run("systemctl stop animation")
    ours = cpu_seconds_of_a_capture(guest)
    guest.run(
        f"cat > /opt/peer.py <<'END'{WITHOUT_FORKS}END\n"
        "cd /run/systemd/system; mkdir flightrec.service.d\n"
        "printf '[Service]\\nExecStart=\\nExecStart=/opt/rig/venv/bin/python /opt/peer.py\\n' "
        "> flightrec.service.d/peer.conf; systemctl daemon-reload"
    )
    peer = cpu_seconds_of_a_capture(guest)
    figures.show("with a Python for each collector", f"{peer:.1f} s")
    figures.show("flightrec", f"{ours / peer:.2f} of that", "0.5", ours <= peer / 2)


def run(figures):
    figures.heading(f"From a signal to the ring on disk, in the guest (median of {ROUNDS})")
    with closing(Guest("6.12")) as guest:
        guest.install_wheel()
        rounds = [[seconds_to_disk(guest, load) for load in LOADS.values()] for _ in range(ROUNDS)]
        times = dict(zip(LOADS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
        figures.show("idle", f"{(idle := times.pop('idle')):.2f} s")
        for name, seconds in times.items():
            figures.show(name, f"{seconds / idle:.1f} times that", "3", seconds <= 3 * idle)
        capture_cpu(figures, guest)
