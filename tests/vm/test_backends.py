"""One contract for every backend, and then what is particular to each.

No stock kernel has drm_trace, so modules imitate both its forms on the real tracefs.
"""

import re

import pytest

from ..helpers.reports import entries, texts
from ..helpers.vm.guest import MODULES, Guest
from ..helpers.vm.machine import wait_for

TRACEFS = "/sys/kernel/tracing"
SETTINGS = f"""
grep . /sys/module/drm/parameters/{{debug,trace}} {TRACEFS}/instances/*/buffer_size_kb \
    {TRACEFS}/events/drm/*/{{enable,filter}} {TRACEFS}/tracing_on 2> /dev/null || true
ls {TRACEFS}/instances
"""


def said(report):
    return re.findall(r"said (.*)", "\n".join(texts(report, "ring")))


class Contract:
    """A subclass names its kernel and backend, and says how to make the kernel speak."""

    configured = "auto"
    # A module that has `say` and `routine` parameters, if it is not the test module.
    speaker = None

    @pytest.fixture(scope="class")
    @classmethod
    def prepared(cls, boot):
        guest = boot(cls.kernel, cls.kernel, Guest.install_wheel)
        guest.run("systemctl stop flightrec")
        cls.set_up(guest)
        guest.settings_before = guest.run(SETTINGS)
        yield guest
        guest.run("systemctl stop flightrec")
        cls.tear_down(guest)
        assert "Traceback" not in guest.new_journal_lines()

    @pytest.fixture
    def stopped(self, prepared):
        prepared.reset(f'backend = "{self.configured}"\nsize = "256K"')
        prepared.begin_here()
        return prepared

    @pytest.fixture
    def machine(self, stopped):
        stopped.run("systemctl start flightrec")
        stopped.begin_here()
        return stopped

    @classmethod
    def set_up(cls, guest):
        if cls.speaker:
            guest.run(f"insmod {MODULES}/{cls.speaker}.ko")

    @classmethod
    def tear_down(cls, guest):
        if cls.speaker:
            guest.run(f"rmmod {cls.speaker}")

    def speak(self, command, argument):
        if self.speaker:
            return f"echo {argument} > /sys/module/{self.speaker}/parameters/{command}\n"
        return f"echo {command} {argument} > /dev/fr_test\n"

    def test_records_in_order_with_the_rest_and_reading_consumes_nothing(self, machine):
        machine.run(
            self.speak("say", "one")
            + "sleep 0.01; echo between > /dev/kmsg; flightrec mark marked\n"
            + self.speak("say", "two")
        )

        first, second = machine.dump(), machine.dump()

        assert first["status"]["backend"] == self.backend
        assert [p for p in first["status"]["problems"] if "no GPU" not in p["cause"]] == []
        for report in (first, second):
            story = re.findall(
                r"(?m)(said one|^between|marked|said two)$", "\n".join(texts(report))
            )
            assert story == ["said one", "between", "marked", "said two"]

    def test_the_mask_decides_what_is_recorded(self, machine):
        machine.run(
            f"flightrec mask dp; {self.speak('say', 'unheard')}"
            f"flightrec mask default; {self.speak('say', 'heard')}"
        )

        assert [text for text in said(machine.dump()) if "heard" in text] == ["heard"]

    def test_an_incident_keeps_what_the_ring_then_overwrites(self, machine):
        machine.run(
            self.speak("say", "before") + "flightrec trigger now\n" + self.speak("say", "after")
        )
        machine.wait_for_capture()

        machine.run(self.speak("routine", 9000))

        report = machine.dump()
        assert [text for text in said(report) if text in ("before", "after")] == ["before", "after"]
        routine = [int(n) for n in re.findall(r"routine (\d+)", "\n".join(texts(report, "ring")))]
        assert routine[-500:] == list(range(8500, 9000))
        assert len(routine) == len(set(routine)) < 9000
        assert any("overwritten" in text for text in texts(report, "gap"))
        flood_began = entries(report, "trigger")[0]["time"]
        uptime = float(machine.run("cut -d ' ' -f 1 /proc/uptime"))
        assert report["status"]["history"]["complete_seconds"] < uptime - flood_began
        if self.backend != "ebpf":
            assert report["status"]["history"]["overruns"] >= 9000 - len(routine)

    def test_settings_are_restored_after_a_kill_and_a_stop(self, machine):
        if self.backend != "ebpf":
            assert machine.run(SETTINGS) != machine.settings_before

        # The daemon that follows must not take the changed values for the originals.
        killed = machine.main_pid("flightrec")
        machine.run(f"kill -9 {killed}")
        machine.wait_for_daemon(other_than=killed)
        machine.run("systemctl stop flightrec")

        assert machine.run(SETTINGS) == machine.settings_before


@pytest.mark.xdist_group("6.1")
class TestEbpf(Contract):
    kernel, backend = "6.1", "ebpf"


@pytest.mark.xdist_group("newest")
class TestKmsg(Contract):
    kernel, backend, configured = "newest", "kmsg", "kmsg"

    def test_says_what_it_costs_and_keeps_a_debug_mask_that_was_set(self, stopped):
        stopped.set_drm_debug("0x200")
        stopped.run("systemctl start flightrec")
        raised, status = (
            stopped.run("cat /sys/module/drm/parameters/debug"),
            stopped.run("flightrec status"),
        )
        stopped.run("systemctl stop flightrec")

        assert int(raised) == 0x31E
        assert "floods dmesg" in status
        assert stopped.run("cat /sys/module/drm/parameters/debug") == "512\n"
        stopped.set_drm_debug(0)


@pytest.mark.xdist_group("6.12")
class TestEventClasses(Contract):
    kernel, backend, speaker = "6.12", "tracefs", "fr_classes"

    def test_history_counts_from_when_every_cpu_is_complete(self, machine):
        with machine.two_cpus():
            machine.run(f"taskset -pc 1 $$; {self.speak('say', 'on the quiet cpu')}")
            machine.run(f"taskset -pc 0 $$; sleep 1; {self.speak('routine', 9000)}")
            report = machine.dump()

        quiet, first_routine = entries(report, "ring")[:2]
        (gap,) = entries(report, "gap")
        assert quiet["text"].endswith("on the quiet cpu")
        assert quiet["time"] + 1 < gap["time"] == pytest.approx(first_routine["time"], abs=0.01)

    def test_classes_come_from_the_format_files_or_else_a_raw_mask(self, stopped):
        events = f"{TRACEFS}/instances/flightrec/events/drm"

        stopped.run(f"systemctl start flightrec; {self.speak('say', 'named')}")
        assert stopped.run(f"cat {events}/drm_imitated/filter") == "event_class & 0x1000\n"
        assert stopped.run(f"cat {events}/drm_vblank_event/enable") == "0\n"
        assert said(stopped.dump()) == ["named"]

        stopped.run(f"rmmod fr_classes; insmod {MODULES}/fr_unnamed_classes.ko")
        try:
            wait_for(
                lambda: "event_class & 0x15e: the mask as it is" in str(stopped.status()), "it"
            )
            stopped.fresh_daemon("event_class_mask = 0x1")
            stopped.run("echo raw > /sys/module/fr_unnamed_classes/parameters/say")
            assert said(stopped.dump()) == ["a vblank"]
        finally:
            stopped.run(f"rmmod fr_unnamed_classes; insmod {MODULES}/fr_classes.ko")


@pytest.mark.xdist_group("6.1")
class TestChromeOs(Contract):
    kernel, backend, speaker = "6.1", "tracefs", "drm"

    @classmethod
    def set_up(cls, guest):
        guest.unload_drm()
        super().set_up(guest)
        guest.run(f"echo 64 > {TRACEFS}/instances/drm/buffer_size_kb")

    @classmethod
    def tear_down(cls, guest):
        super().tear_down(guest)
        guest.load_test_module()

    def test_says_so_when_something_else_resets_the_mask_and_the_size(self, stopped):
        stopped.run(f"{self.speak('say', 'at boot')} systemctl start flightrec")
        assert "[drm:speak [drm]] said at boot" in texts(stopped.dump(), "ring")

        stopped.run(
            "echo 0x106 > /sys/module/drm/parameters/trace\n"
            f"echo 64 > {TRACEFS}/instances/drm/buffer_size_kb"
        )

        status = stopped.attempt("flightrec status")
        assert status.status == 3
        assert "something else reset drm.trace from 0x11e to 0x106" in status.stdout
        assert "something else resized the ring" in status.stdout
        wait_for(lambda: "reset drm.trace" in str(texts(stopped.dump(), "flightrec")), "the note")


@pytest.mark.kernels("newest")
def test_tracefs_on_a_stock_kernel_records_tracepoints_and_asks_for_ebpf(guest):
    guest.fresh_daemon()
    guest.run("""echo 'backend = "tracefs"' > /etc/flightrec.toml; systemctl restart flightrec""")

    guest.kernel_does("hang")

    guest.wait_for_capture()
    status = guest.attempt("flightrec status")
    assert status.status == 3
    assert "debug strings need eBPF" in status.stdout
    assert any(text.startswith("drm_sched_job_run: ") for text in texts(guest.dump(), "ring"))
    assert "fr_on_message" not in guest.run("bpftool prog"), "the earlier backend's probes are gone"


@pytest.mark.kernels("6.12")
def test_the_full_mask_closes_blind_spots_doubles_nothing_and_reverts(guest):
    sites = "grep -o '.amdgpu.speak =.*' /proc/dynamic_debug/control"
    guest.any_daemon()
    guest.run(f"insmod {MODULES}/amdgpu.ko")
    guest.run("""echo 'module amdgpu format "first site" +p' > /proc/dynamic_debug/control""")
    sites_before = guest.run(sites)

    def speak(text):
        return f"echo say {text} > /dev/fr_test; echo {text} > /sys/module/amdgpu/parameters/say\n"

    try:
        assert re.search("amdgpu's pr_debug.*mask full", guest.run("flightrec status"))
        during = guest.run(
            f"{speak('early')} flightrec mask full --for 30s; {speak('meanwhile')}"
            "echo 1 > /sys/class/graphics/fb0/blank; echo 0 > /sys/class/graphics/fb0/blank\n"
            "flightrec status"
        )
        wait_for(lambda: guest.run("flightrec mask").startswith("0x15e"), "the mask to revert")
        guest.run(speak("late"))
        sites_after = guest.run(sites)
    finally:
        guest.run("rmmod amdgpu")

    assert "Blind to" not in during
    assert "floods dmesg" in during
    assert (guest.run("cat /sys/module/drm/parameters/debug"), sites_after) == ("0\n", sites_before)
    everything = "\n".join(texts(guest.dump()))
    assert re.findall(r"said (\w+)", everything) == ["early", "meanwhile", "late"]
    assert re.findall(r"first site: (\w+)", everything) == ["early", "meanwhile", "late"]
    assert re.findall(r"second site: (\w+)", everything) == ["meanwhile"]
    assert "crtc-pos=" in everything, "the atomic state dump, which drm_debug_enabled() guards"


@pytest.mark.kernels("6.12")
@pytest.mark.parametrize("backend", ["ebpf", "kmsg"])
def test_the_default_mask_leaves_the_atomic_state_dump_behind_its_guard(guest, backend):
    guest.fresh_daemon(f'backend = "{backend}"')
    log = guest.run("dmesg --clear; /opt/rig/commit frame; dmesg")

    recorded = "\n".join(texts(guest.dump()))
    assert "committing" in recorded
    assert "crtc-pos=" not in recorded + log
    assert ("amdgpu's flip messages" in guest.run("flightrec status")) == (backend == "kmsg")
