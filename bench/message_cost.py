"""Measures what a debug message costs the process that causes it, and what a Weston frame costs."""

import json
from contextlib import closing

from flightrec.ebpf.layout import Stage
from tests.helpers.vm.guest import Guest

STORM = "/opt/rig/storm 400 5"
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
    # The first 800 go to the rare ring, which costs a little more.
    costs["recorded"] = int(guest.run(f"{STORM} > /dev/null; {STORM}")) - alone
    assert int(guest.run("flightrec dump --all | grep -c DRM_IOCTL_GET_CAP")) >= 2000
    guest.run("flightrec mask default")
    return costs


def program_runs(guest, script, program="fr_on_message"):
    """Return a BPF program's calls and time during the script, and the number of atomic commits.

    It all runs as one script, because the guest's clock leaps whenever it waits for the host.
    """
    statistics = f"bpftool -j prog show name {program}; echo"
    output = with_kprobe_event(
        guest,
        "p:commit drm_mode_atomic_ioctl",
        f"sysctl -q kernel.bpf_stats_enabled=1; {statistics}; cat kprobe_profile\n"
        f"{script} > /dev/null; {statistics}; cat kprobe_profile",
    )
    first, commits_before, last, commits = filter(None, output.splitlines())
    first, last = json.loads(first), json.loads(last)
    calls, time = (last[key] - first.get(key, 0) for key in ("run_cnt", "run_time_ns"))
    return calls, time, int(commits.split()[1]) - int(commits_before.split()[1])


def added_to_a_frame(guest, off):
    """Estimate a frame's cost: a masked call's for each call, plus the program's further time."""
    calls, time, _ = program_runs(guest, STORM)
    masked_time = time / calls
    guest.start_weston()
    guest.wait_for_frames(5)
    calls, time, frames = program_runs(guest, "sleep 3")
    for_commits = 0
    for program in ("fr_enter_commit", "fr_leave_commit"):
        hits, spent, commits = program_runs(guest, "sleep 1", program)
        for_commits += (hits * (off - masked_time) + spent) / commits
    return calls / frames, (calls * (off - masked_time) + time) / frames, for_commits


def added_by_requests(guest):
    """Compare a Weston frame's return probes with and without the stage that notes its request."""

    def of_a_commit():
        _, spent, commits = program_runs(guest, "sleep 1", "fr_leave_commit")
        return spent / commits

    with_requests = of_a_commit()
    guest.run(f"bpftool map delete name fr_stages key {Stage.REQUEST:d} 0 0 0")
    return with_requests - of_a_commit()


def show_instructions(figures, costs):
    drm_debug, recorded, off = costs["drm.debug"], costs.pop("recorded"), costs.pop("off")
    for peer, cost in costs.items():
        figures.show(peer, f"{cost:,} ({cost / recorded:.1f} times flightrec's)")
    met = drm_debug / recorded >= 200 and recorded < min(costs.values())
    value = f"{recorded:,} ({drm_debug / recorded:.0f} times fewer)"
    figures.show("flightrec", value, "200, and the least", met)
    value = f"{off:,} ({drm_debug / off:.0f} times fewer)"
    figures.show("flightrec, category off", value, "500", drm_debug / off >= 500)


def show_wall_time(figures, costs):
    names = {"recorded": "flightrec", "off": "flightrec, category off"}
    for name, cost in costs.items():
        value = f"{cost:,} ns ({cost / costs['drm.debug']:.3f} of drm.debug's)"
        figures.show(names.get(name, name), value if cost > 0 else "lost in the noise")


def run(figures):
    figures.heading(
        "Guest instructions for one message (Linux 6.12). Repeatable, and blind to caches"
    )
    with closing(Guest("6.12", count_instructions=True)) as guest:
        guest.install_wheel()
        costs = added_to_an_ioctl(guest)
        show_instructions(figures, dict(costs))
        calls, instructions, for_commits = added_to_a_frame(guest, costs["off"])
        value = f"{instructions:,.0f}, in {calls:.0f} calls"
        figures.show("a Weston frame, at the default mask", value)
        figures.show("and to follow its commit", f"{for_commits:,.0f}")
        cost = added_by_requests(guest)
        value = f"{cost:,.0f} ({cost / (instructions + for_commits):.3f} of the frame's)"
        figures.show("of which to note its request", value)

    figures.heading("The same in guest wall time. Noisy, and the emulator's and no CPU's")
    with closing(Guest("6.12")) as guest:
        guest.install_wheel()
        show_wall_time(figures, added_to_an_ioctl(guest))
