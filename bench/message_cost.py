"""Measures what a debug message costs the process that causes it, and what a Weston frame costs."""

import json
from contextlib import closing

from tests.helpers.vm.guest import Guest

STORM = "/opt/rig/storm 400 5"
# Each is a target and a bar. docs/measurements.md says what stands in the targets' way.
RATIOS, FRAME_INSTRUCTIONS = (300, 260), (33_000, 47_000)
# Weston also makes an atomic ioctl to test each frame, which does not come here.
FLIP = "drm_atomic_nonblocking_commit"
TRACEFS = "/sys/kernel/tracing"
# The device, the category, the format, the caller, and the message's five arguments.
KPROBE_EVENT = (
    "p:peer __drm_dev_dbg dev=$arg2 category=$arg3:u32 format=$arg4 caller=$stack0 "
    "comm=+0($arg5):string pid=$arg6:s32 minor=$arg7 auth=$arg8:s32 name=+0($arg9):string"
)


def with_kprobe_event(guest, definition, script):
    return guest.run(
        f"cd {TRACEFS}; echo '{definition}' > kprobe_events; echo 1 > events/kprobes/enable\n"
        f"{script}\necho 0 > events/kprobes/enable; echo > kprobe_events"
    )


def added_to_an_ioctl(guest):
    """Return the guest's nanoseconds that each recorder adds to an ioctl."""
    # A reader of the kernel log would share the CPU, and be counted against drm.debug.
    guest.run("systemctl stop flightrec; systemctl mask --now systemd-journald.service")
    alone = int(guest.run(STORM))
    guest.set_drm_debug("0x1")
    costs = {"drm.debug": int(guest.run(STORM)) - alone}
    guest.set_drm_debug(0)
    guest.kernel_does("time-trace-printk 400")
    costs["trace_array_printk"] = int(guest.run("dmesg | grep printk.takes").split()[-2])
    costs["ftrace kprobe event"] = int(with_kprobe_event(guest, KPROBE_EVENT, STORM)) - alone

    guest.fresh_daemon()
    costs["off"] = int(guest.run(STORM)) - alone
    guest.run("flightrec mask core")
    # A site's first messages cost a little more, until it is known to be routine.
    costs["recorded"] = int(guest.run(f"/opt/rig/storm 20000 1 > /dev/null; {STORM}")) - alone
    assert int(guest.run("flightrec dump --all | grep -c DRM_IOCTL_GET_CAP")) >= 2000
    guest.run("flightrec mask default")
    return costs


def program_runs(guest, script):
    """Return each BPF program's calls and time during the script, and the number of frames.

    It all runs as one script, because the guest's clock leaps whenever it waits for the host.
    """
    statistics = "bpftool -j prog show; echo"
    output = with_kprobe_event(
        guest,
        f"p:commit {FLIP}",
        f"sysctl -q kernel.bpf_stats_enabled=1; {statistics}; cat kprobe_profile\n"
        f"{script} > /dev/null; {statistics}; cat kprobe_profile\n"
        "sysctl -q kernel.bpf_stats_enabled=0",
    )
    first, commits_before, last, commits = filter(None, output.splitlines())
    runs = {
        old["name"]: [new.get(key, 0) - old.get(key, 0) for key in ("run_cnt", "run_time_ns")]
        for old, new in zip(json.loads(first), json.loads(last), strict=True)
        if old.get("name", "").startswith("fr_")
    }
    return runs, int(commits.split()[1]) - int(commits_before.split()[1])


def show_frame(figures, guest, off):
    """Estimate a frame's cost: a masked call's for each call, plus the programs' further time."""
    calls, time = program_runs(guest, STORM)[0]["fr_on_message"]
    way_in = off - time / calls
    guest.start_weston()
    guest.wait_for_frames(5)
    runs, frames = program_runs(guest, "sleep 3")
    total = all_calls = 0
    for name, (calls, time) in runs.items():
        if calls >= frames / 2:
            cost = (calls * way_in + time) / frames
            total, all_calls = total + cost, all_calls + calls / frames
            figures.show(f"a Weston frame in {name}", f"{cost:,.0f}, in {calls / frames:.0f} calls")
    value = f"{total:,.0f} ({all_calls * off / total:.2f} is as many masked calls)"
    target, bar = ((f"{most:,}", total <= most) for most in FRAME_INSTRUCTIONS)
    figures.show("in all", value, *target, bar=bar)


def show_instructions(figures, costs, ratios=None):
    drm_debug, recorded, off = costs["drm.debug"], costs.pop("recorded"), costs.pop("off")
    for peer, cost in costs.items():
        figures.show(peer, f"{cost:,} ({cost / recorded:.1f} times flightrec's)")
    ratio, is_least = drm_debug / recorded, recorded < min(costs.values())
    target = bar = "the least", is_least
    if ratios:
        target, bar = ((f"{it}, and the least", ratio >= it and is_least) for it in ratios)
    figures.show("flightrec", f"{recorded:,} ({ratio:.0f} times fewer)", *target, bar=bar)
    figures.show(
        "flightrec, category off", f"{off:,} (recording takes {recorded / off:.2f} times that)"
    )


def run(figures):
    figures.heading(
        "Guest instructions for one message (Linux 6.12). Repeatable, and blind to caches"
    )
    with closing(Guest("6.12", count_instructions=True)) as guest:
        guest.install_wheel()
        costs = added_to_an_ioctl(guest)
        show_instructions(figures, dict(costs), RATIOS)
        show_frame(figures, guest, costs["off"])
