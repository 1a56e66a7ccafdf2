"""Measures what it costs to follow jobs, frames and buffers."""

import re
from contextlib import closing

from tests.helpers.vm.guest import Guest
from tests.helpers.vm.machine import wait_for
from tests.helpers.vm.real_drivers import loaded, stage

from .message_cost import TRACEFS

BUFFERS = "/opt/rig/buffers open /dev/dri/card1"
MOST_INSTRUCTIONS = 5000


def job_and_frame(guest):
    # In a short batch, the mean is mostly whatever else the guest was doing.
    guest.kernel_does(*["time-jobs 3000"] * 5)
    batches = re.findall(r"a job takes (\d+) ns, mean (\d+)", guest.run("dmesg"))[-5:]
    fastest, mean = (min(map(int, column)) for column in zip(*batches, strict=True))
    return fastest, mean, int(guest.run("/opt/rig/commit timed").split()[1])


def with_activity(guest, setting):
    guest.fresh_daemon(f'activity = {setting}\nmask = "none"')
    # A daemon that has just started is still busy, on the same CPU.
    guest.run("sleep 20")
    return job_and_frame(guest)


def instructions(figures):
    figures.heading("Guest instructions added by `activity = true` (Linux 6.12)")
    with closing(Guest("6.12", count_instructions=True)) as guest:
        guest.install_wheel()
        our_job, our_mean, our_frame = with_activity(guest, "true")
        (boot,) = guest.dump()["boots"]
        assert min(len(boot["jobs"]), len(boot["frames"])) >= 1000
        mappings = mapping_costs(guest)
        job, mean, frame = with_activity(guest, "false")
        guest.run(f"echo 1 > {TRACEFS}/events/gpu_scheduler/enable")
        traced_job, _, _ = job_and_frame(guest)

    figures.show("ftrace, on the scheduler's three events", f"{traced_job - job:,} a job")
    for name, added, alone in (
        ("job, the mean", our_mean - mean, mean),
        ("job, the fastest", our_job - job, job),
        ("frame, the fastest", our_frame - frame, frame),
    ):
        value = f"{added:,} ({added / alone:.2f} of the {alone:,} without)"
        figures.show(f"a {name}", value, f"{MOST_INSTRUCTIONS:,}", 0 < added < MOST_INSTRUCTIONS)
    for driver, cost in mappings.items():
        value = f"{cost:,} ({cost / (our_job - job):.2f} of a job)"
        figures.show(f"a mapping and its end on {driver}", value, "a job's", cost <= our_job - job)


def mapping_costs(guest):
    """Gives what the recording adds to a mapping and its unmapping, by driver."""

    def costs():
        spaces = {"amdgpu": "AmdSpace", "xe": "XeSpace"}
        return {it: int(stage(guest, f"print({spaces[it]}().repeat(3000))")) for it in spaces}

    with loaded(guest, "amdgpu", "xe"):
        wait_for(lambda: "xe_faults" in guest.status()["activity"]["watching"], "its probes")
        recorded = costs()
        guest.run("systemctl stop flightrec")
        return {driver: recorded[driver] - alone for driver, alone in costs().items()}


def memory(guest):
    """Return the KiB that the daemon takes, plus the kernel's for all BPF maps."""
    pid = guest.main_pid("flightrec")
    daemon = re.search(r"VmRSS:\s+(\d+)", guest.run(f"cat /proc/{pid}/status"))[1]
    maps = re.findall(r"memlock (\d+)B", guest.run("bpftool map"))
    return int(daemon) + sum(map(int, maps)) // 1024


def churn(figures):
    figures.heading("Memory of the daemon and its maps, as buffers come and go (Linux 6.12)")
    with closing(Guest("6.12")) as guest:
        guest.install_wheel()
        guest.run(f"modprobe vgem; flightrec mask none; {BUFFERS} churn 10000")
        before = memory(guest)
        guest.run(f"{BUFFERS} churn 1000000", seconds=1800)
        after = memory(guest)
        (view,) = guest.dump()["boots"][0]["activity"]

    left = sum(len(owner["buffers"]) for owner in view["owners"] if owner["process"] == "buffers")
    figures.show("after 10,000", f"{before / 1024:.1f} MiB")
    figures.show(
        "after a million more", f"{after / before:.3f} of that", "1.01", after <= 1.01 * before
    )
    lost = view["dropped"]["buffers"]
    figures.show("left in the table, and dropped", f"{left} and {lost}", "none", not left + lost)


def run(figures):
    instructions(figures)
    churn(figures)
