"""The kernel's reports of an oops, a hung task or a lock-up. All of these are made up."""

import pytest

from flightrec.detect.grouping import Group
from flightrec.detect.traces import Traces, line_in
from flightrec.model.signals import Weight
from flightrec.units import SECOND

NULL = "BUG: kernel NULL pointer dereference, address: 0000000000000008"
TASK = "CPU: 1 UID: 1000 PID: 70 Comm: sway Not tainted 6.12.9 #1"
PANIC = "Kernel panic - not syncing: Fatal exception"
END = "---[ end trace 0000000000000000 ]---"
RCU = "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:"


def frame(function, module=None):
    return f" {function}+0x1a/0x2b0" + (f" [{module}]" if module else "")


def stack(*frames):
    return ["Call Trace:", " <TASK>", *frames, " </TASK>"]


def oops(instruction, *frames):
    head = [NULL, "Oops: Oops: 0000 [#1] SMP", TASK, "RIP: 0010:" + instruction.strip()]
    return [*head, *stack(*frames), "Modules linked in: amdgpu i915 drm", END]


GPU, OTHER = frame("dc_commit", "amdgpu"), frame("mt76_tx", "mt76")
OOPS = oops(frame("memcpy"), GPU, frame("drm_ioctl"))
HUNG = [
    "INFO: task Xorg:70 blocked for more than 122 seconds.",
    *stack(frame("schedule"), frame("intel_wait.isra.0", "i915")),
]
ARM64 = [
    "Unable to handle kernel NULL pointer dereference at virtual address 0000000000000010",
    "Internal error: Oops: 0000000096000004 [#1] SMP",
    TASK,
    "pc : mutex_lock+0x8/0x40",
    "Call trace:",
    frame("mutex_lock") + " (P)",
]
OLD = [
    "BUG: unable to handle kernel NULL pointer dereference at 0000000000000008",
    "IP: [<ffffffff81001000>] memcpy+0x6/0x110",
    "Oops: 0002 [#1] SMP",
    "Pid: 70, comm: sway Not tainted 3.8.0 #1",
    "Call Trace:",
]
ADDRESS = " [<ffffffffa0001000>]"

FAILURES = {
    "in the driver": (oops(GPU), "amdgpu/hang/oops-dc_commit"),
    "called by the driver": (OOPS, "amdgpu/hang/oops-dc_commit"),
    "with a build ID": (oops(GPU.replace("]", " 0a1b2c]")), "amdgpu/hang/oops-dc_commit"),
    "old x86": ([*OLD, ADDRESS + GPU], "amdgpu/hang/oops-dc_commit"),
    "old x86, in an interrupt": ([*OLD, " <IRQ> " + ADDRESS + GPU], "amdgpu/hang/oops-dc_commit"),
    "arm64": ([*ARM64, frame("msm_submit", "msm")], "msm/hang/oops-msm_submit"),
    "built-in DRM": (oops(frame("drm_mode_rmfb"), frame("ksys_ioctl")), "hang/oops-drm_mode_rmfb"),
    "built-in driver": (oops(frame("nvkm_wait")), "nouveau/hang/oops-nvkm_wait"),
    "DRM under a driver": (oops(frame("ttm_bo_put"), GPU), "amdgpu/hang/oops-ttm_bo_put"),
    "an unknown driver": (oops(frame("go", "acme"), frame("drm_ioctl")), "acme/hang/oops-go"),
    "BUG()": (
        ["------------[ cut here ]------------", "kernel BUG at mm/slub.c:5!", TASK, *stack(GPU)],
        "amdgpu/hang/oops-dc_commit",
    ),
    "soft lock-up": (
        [
            "watchdog: BUG: soft lockup - CPU#3 stuck for 23s! [sway:70]",
            *("Call Trace:", " <IRQ>", frame("watchdog_timer_fn"), " </IRQ>", " <TASK>", GPU),
        ],
        "amdgpu/hang/soft-lockup-dc_commit",
    ),
    "a lock taken twice": (
        ["BUG: spinlock recursion on CPU#1, sway/70", TASK, *stack(GPU)],
        "amdgpu/hang/oops-dc_commit",
    ),
    "hard lock-up": (
        ["watchdog: Watchdog detected hard LOCKUP on cpu 2", TASK, *stack(GPU)],
        "amdgpu/hang/hard-lockup-dc_commit",
    ),
    "RCU stall, on the second CPU": (
        [RCU, TASK.replace("sway", "cat"), *stack(frame("vfs_read")), TASK, *stack(GPU)],
        "amdgpu/hang/rcu-stall-dc_commit",
    ),
}
WARNING = ["WARNING: CPU: 2 PID: 70 at a.c:1 dc_commit+0x1/0x2 [amdgpu]", TASK, *stack(GPU), END]
BYSTANDERS = {
    "linked in, and a stale frame": oops(OTHER, " ?" + GPU),
    "an old stale frame": [*OLD, ADDRESS + " ?" + GPU],
    "WARN": WARNING,
    "WARN after another's oops": oops(OTHER)[:4] + WARNING,
    "interrupted": oops(OTHER, " <IRQ>", OTHER, " </IRQ>", " <TASK>", GPU),
    "interrupted, on old x86": [*OLD, " <IRQ> " + ADDRESS + OTHER, " <EOI> ", ADDRESS + GPU],
    "interrupted, on arm64": [*ARM64, OTHER, frame("el1_interrupt"), GPU],
    "interrupted by a panic": [PANIC, "Call Trace:", " <IRQ>", OTHER, " </IRQ>", GPU],
    "the next stack": [HUNG[0], "Call trace:", OTHER, "Call trace:", GPU],
    "no heading": stack(GPU),
    "survived: atomic": ["BUG: scheduling while atomic: sway/70/0x00000002", TASK, *stack(GPU)],
    "survived: a lock": ["BUG: spinlock bad magic on CPU#1, sway/70", TASK, *stack(GPU)],
    "survived: a brief stall": [RCU.replace("stalls", "expedited stalls"), TASK, *stack(GPU)],
}


def signals_in(*reports, apart=0):
    traces = Traces()
    lines = (line_in(text, n * apart * SECOND) for n, texts in enumerate(reports) for text in texts)
    return [signal for line in lines if line and (signal := traces.signal_in(line))]


def verdict_of(signals):
    group = Group.of(signals[0])
    for signal in signals[1:]:
        group.add(signal)
    return group.verdict


@pytest.mark.parametrize(("lines", "signature"), FAILURES.values(), ids=FAILURES)
def test_a_failure_in_a_driver(lines, signature):
    verdict = verdict_of(signals_in(lines))

    assert (verdict.signature, verdict.count) == (signature, 1)
    assert (verdict.process, verdict.pid) == ("sway", 70)


@pytest.mark.parametrize("lines", BYSTANDERS.values(), ids=BYSTANDERS)
def test_a_bystander(lines):
    assert signals_in(lines) == []


def test_a_hung_task_says_how_long_it_has_waited():
    (signal,) = signals_in(HUNG)

    assert (signal.failure, signal.lasted) == ("hung-task-intel_wait", 122 * SECOND)


def test_a_kernel_thread_is_no_process():
    (signal,) = signals_in([HUNG[0].replace("Xorg", "kworker/u8:2"), *HUNG[1:]])

    assert (signal.process, signal.pid) == (None, None)


def test_a_stall_that_goes_on_opens_one_incident():
    signals = signals_in(*[[RCU, *stack(GPU)]] * 3, apart=180)

    assert [signal.weight for signal in signals] == [Weight.CAUSE, *[Weight.FOLLOW_UP] * 2]


def test_a_panic_is_the_outcome():
    assert verdict_of(signals_in(OOPS, [PANIC])).outcome == "the kernel panicked"


def test_a_stack_long_after_a_heading_is_not_its():
    assert signals_in([NULL], stack(GPU), apart=60) == []
