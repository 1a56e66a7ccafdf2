"""Measures the share of a CPU that recording adds to Weston at 144 Hz, beside a busy client."""

from contextlib import closing

from tests.helpers.vm.guest import Guest

from .message_cost import FLIP, STORM, TRACEFS

SECONDS = 10
# 800x600 at 144 Hz. virtio-gpu flips at once, so Weston must wait out each period itself.
WESTON_INI = """[core]
repaint-window=0
[output]
name=Virtual-1
mode=92.16 800 840 900 1000 600 603 607 640 +hsync +vsync
"""
CLIENT = "/opt/rig/storm 50 1000000 1000"


def load(guest):
    """Return the share of the time that the CPU was not idle, and the flips a second.

    It all runs as one script, because the guest's clock leaps whenever it waits for the host.
    """
    reading = f"cat /proc/uptime {TRACEFS}/kprobe_profile"
    words = guest.run(
        f"{CLIENT} & sleep 1; {reading}; sleep {SECONDS}; {reading}; kill $!", seconds=900
    ).split()
    seconds, idle, flips = (float(words[at + 5]) - float(words[at]) for at in (0, 1, 3))
    return 1 - idle / seconds, flips / seconds


def run(figures):
    figures.heading("Weston at 144 Hz and 50,000 ioctls a second, at 1e9 instructions a second")
    with closing(Guest("6.12", count_instructions=True)) as guest:
        guest.run(
            f"mkdir -p /etc/xdg/weston; cat > /etc/xdg/weston/weston.ini <<END\n{WESTON_INI}END\n"
            f"cd {TRACEFS}; echo p:flip {FLIP} > kprobe_events\n"
            "echo 1 > events/kprobes/enable"
        )
        guest.install_wheel()
        guest.start_weston()
        guest.wait_for_frames(5)
        # Until the daemon has saved the new desktop.
        guest.run("sleep 15", seconds=900)
        loads = {"flightrec": load(guest)}
        guest.run("systemctl stop flightrec")
        alone, frames = load(guest)
        ioctls = 50_000 * int(guest.run(STORM)) / 1e9
        for mask in ("0xe", "0x1e", "0x15e"):
            guest.set_drm_debug(mask)
            loads[f"drm.debug={mask}"] = load(guest)

    value = f"{alone:.1%} of a CPU, {frames:.0f} frames a second"
    figures.show("with no recorder", value, "144 within 5%", abs(frames / 144 - 1) < 0.05)
    for name, (busy, flips) in loads.items():
        # The rate wanders by a few frames, which cost about as much as recording does.
        drift = 0 if busy > 0.99 else (flips - frames) * (alone - ioctls) / frames
        value = f"{busy - alone - drift:.1%} of a CPU, {flips:.0f} frames a second"
        figures.show(f"{name} adds", value)
