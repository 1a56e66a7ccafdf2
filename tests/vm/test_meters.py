"""fdinfo and the PMU on a real kernel, against a GPU that counts how often it is woken."""

import json
import textwrap

import pytest

from ..helpers.vm.guest import MODULES

pytestmark = pytest.mark.kernels("6.12")

PRELUDE = """
import json, os, subprocess, sys, time
from pathlib import Path
from flightrec.activity.pmu import EngineMeter
from flightrec.collect import fdinfo
from flightrec.linux import gpus

DEVICE, PARAMETERS = Path("/sys/devices/platform/fr_meter"), Path("/sys/module/fr_meter/parameters")
NODE = "/dev/dri/" + next(DEVICE.glob("drm/renderD*")).name
seen = {"pid": os.getpid(), "card": next(DEVICE.glob("drm/card*")).name}

def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)

def is_asleep():
    return (DEVICE / "power/runtime_status").read_text() == "suspended\\n"

def resumes():
    return int((PARAMETERS / "resumes").read_text())

def power(control):
    (DEVICE / "power/control").write_text(control)
"""


@pytest.fixture
def observe(guest):
    """Runs Python in the guest, with the module loaded, and gives what it put in `seen`."""

    def run(script):
        program = f"{PRELUDE}{textwrap.dedent(script)}\nprint(json.dumps(seen))"
        return json.loads(guest.run(f"/opt/rig/venv/bin/python - <<'END'\n{program}\nEND"))

    guest.run(f"insmod {MODULES}/fr_meter.ko; udevadm settle")
    yield run
    guest.run(
        "[ -e /sys/module/fr_meter ] || exit 0\n"
        "echo 0 > /sys/module/fr_meter/parameters/hung\n"
        "for try in {1..100}; do rmmod fr_meter && exit; sleep 0.1; done; exit 1"
    )


@pytest.mark.kernels("6.12", "newest")
def test_figures_are_right_and_the_gpu_sleeps_and_unloads_as_if_unwatched(guest, observe):
    seen = observe("""
        client = os.open(NODE, os.O_RDWR)
        copy = os.dup(client)
        heir = subprocess.Popen(["sleep", "600"], pass_fds=[client])
        meter = EngineMeter()

        until(is_asleep)
        before = resumes()
        seen["first sample"], seen["asleep"] = meter.sample(), fdinfo.scan()
        time.sleep(1)
        seen["engines"] = meter.sample()
        seen["woken by us"] = resumes() - before
        Path(f"/proc/self/fdinfo/{client}").read_text()
        seen["woken by a plain read"] = resumes() - before

        power("on")
        (PARAMETERS / "busy").write_text("1")
        seen["awake"] = fdinfo.scan()
        seen["loads"] = fdinfo.loads(seen["awake"][0], fdinfo.scan()[0], 10**9)
        (PARAMETERS / "busy").write_text("0")
        power("auto")
        # Ten times within each autosuspend delay.
        until(lambda: (fdinfo.scan(), meter.sample()) and is_asleep())

        heir.kill(), heir.wait(), os.close(client), os.close(copy)
        until(lambda: Path("/sys/module/fr_meter/refcnt").read_text() == "0\\n")
        seen["unused"] = meter.sample(), meter.notes
        subprocess.run(["rmmod", "fr_meter"], check=True)
        seen["gone"] = meter.sample(), meter.notes, fdinfo.scan()
    """)
    assert seen["asleep"] == [[], [f"fdinfo of {seen['card']}'s clients: the GPU is asleep"]]
    assert (seen["woken by us"], seen["woken by a plain read"]) == (0, 1)
    assert seen["first sample"] == []
    by_pmu = [["fr_meter", "bcs0", 0], ["fr_meter", "rcs0", pytest.approx(0.25, abs=0.1)]]
    assert seen["engines"] == (by_pmu if guest.name == "newest" else [])

    [client], missing = seen["awake"]
    assert not missing
    assert (client["process"], client["pid"]) == ("python", seen["pid"])
    assert (client["driver"], client["device"]) == ("fr_meter", "fr_meter")
    assert client["client_id"] > 0
    assert client["engines"]["copy"]["ns"] == 123456789
    sizes = {"total": 4 << 20, "shared": 1 << 20, "resident": 12 << 10, "purgeable": 100}
    assert sizes.items() <= client["memory"]["vram0"].items()
    loads = {engine: busy for *_, engine, busy in seen["loads"]}
    assert loads == {"copy": 0, "ccs": pytest.approx(1 / 2 / 4)}

    assert seen["unused"][0] == []
    assert "keep its driver loaded" in seen["unused"][1][0]
    assert seen["gone"] == [[], [], [[], []]]


@pytest.mark.kernels("6.12", "newest")
def test_a_stopped_top_lets_the_gpu_sleep_and_holds_no_event_that_an_unbind_would_free(
    guest, observe
):
    guest.any_daemon()
    seen = observe("""
        import signal
        power("on")
        client = os.open(NODE, os.O_RDWR)
        top = subprocess.Popen("flightrec top -d 0.3".split(), stdout=subprocess.PIPE, text=True)
        try:
            next(line for line in top.stdout if "ccs on fr_meter" in line)
            top.send_signal(signal.SIGSTOP)
            power("auto")
            until(is_asleep)
            sampler = subprocess.check_output(["pgrep", "-of", "top[.]sampler"], text=True).strip()
            files = subprocess.run(["ls", "-l", f"/proc/{sampler}/fd"], capture_output=True)
            seen["events"] = files.stdout.count(b"[perf_event]")
            os.close(client)
            until(lambda: Path("/sys/module/fr_meter/refcnt").read_text() == "0\\n")
            subprocess.run(["rmmod", "fr_meter"], check=True)
        finally:
            top.kill()
    """)
    assert seen["events"] == (2 if guest.name == "newest" else 0)


def test_a_report_has_the_clients_figures(guest, observe):
    guest.any_daemon()
    seen = observe("""
        power("on")
        client = os.open(NODE, os.O_RDWR)
        seen["report"] = subprocess.check_output("flightrec dump --since 1s".split(), text=True)
    """)
    assert f"python, pid {seen['pid']}: client " in seen["report"]
    assert "busy for 123.46 ms" in seen["report"]
    assert "4 MiB total, 1 MiB shared, 12 KiB resident" in seen["report"]


def test_a_read_that_cannot_be_killed_costs_one_client_and_is_not_repeated(observe):
    seen = observe("""
        power("on")
        stuck, sound = os.open(NODE, os.O_RDWR | os.O_APPEND), os.open(NODE, os.O_RDWR)
        (PARAMETERS / "hung").write_text("1")
        import trio
        from flightrec.collect.table import CLIENTS
        from flightrec.daemon.capture.collectors import Collectors
        from flightrec.model.evidence import Subject
        found = trio.run(Collectors(lambda gpu: False).run, CLIENTS, Subject(""))
        seen["collector"] = {"clients": found.clients, "missing": found.missing}
        seen["later"] = [fdinfo.scan() for _ in range(3)]
        tasks = map(gpus.attribute, Path("/proc").glob("[0-9]*/stat"))
        seen["readers"] = [task for task in tasks if task and "(grep) " in task]
        (PARAMETERS / "hung").write_text("0")
        until(lambda: len(fdinfo.scan()[0]) == 2)
    """)
    whose = f"fdinfo of python, pid {seen['pid']}, on {seen['card']}"
    assert len(seen["collector"]["clients"]) == 1
    assert seen["collector"]["missing"] == [f"{whose}: no answer within 1 s"]
    for clients, missing in seen["later"]:
        assert len(clients) == 1
        assert missing == [f"{whose}: an earlier read has still not returned"]
    # The last sound reader can be a zombie until the next scan.
    assert len([task for task in seen["readers"] if "(grep) Z" not in task]) == 1


def test_a_job_that_a_close_queues_is_the_drivers_and_not_the_closers(guest, observe):
    guest.any_daemon()
    try:
        seen = observe("""
            (PARAMETERS / "wipes").write_text("1")
            os.close(os.open(NODE, os.O_RDWR))
            Path("/dev/fr_test").write_text("job 0")
            subprocess.run(f"exec 3< {NODE}", shell=True, check=True)
            (PARAMETERS / "wipes").write_text("0")
        """)
        (boot,) = [boot for boot in guest.dump()["boots"] if boot["current"]]
    finally:
        guest.kernel_does("end-jobs")
    owners = [job["pid"] for job in boot["jobs"] if job["ring"] == "comp_1.0.0"]
    assert owners[-3:] == [0, seen["pid"], 0]
