"""The service's whole life on a fresh Debian 12, on a guest of its own that may reboot."""

import json
import re
from types import SimpleNamespace

import pytest

from ..helpers.reports import entries, texts, timeline
from ..helpers.vm.machine import PSTORE_ADDRESS, wait_for
from .test_hangs import DUMP_BYTES, dump_of, exported

pytestmark = pytest.mark.xdist_group("service")

OFFLINE = "PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/rig/wheels"
OUR_BPF_OBJECTS = "(bpftool prog; bpftool map) | grep ' name fr_' || true"


def installed(boot):
    def install(machine):
        machine.install_output = machine.run(f"cd /opt/rig/source; {OFFLINE} make install", 900)
        machine.state_at_first = machine.run("systemctl is-active flightrec")
        machine.run("usermod -aG flightrec member")

    return boot("service", "6.1", install, may_reboot=True, log_size="256K")


@pytest.fixture
def machine(boot):
    """The service runs, and has no incident."""
    machine = installed(boot)
    machine.any_daemon()
    return machine


def as_user(machine, user, command):
    return machine.attempt(f"cd /tmp; runuser -u {user} -- {command}")


def assert_refused(result, remedy="sudo"):
    assert (result.status, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 2
    assert remedy in result.stderr


def test_make_install_ends_with_the_status(machine):
    output = machine.install_output

    assert re.search(r"flightrec is recording DRM debug messages\.\n\n(.+\n)+$", output)
    assert machine.state_at_first == "active\n"
    assert machine.run("systemctl is-enabled flightrec") == "enabled\n"
    assert machine.run("stat -c '%a %U' /var/lib/flightrec") == "700 root\n"
    verify = machine.attempt("systemd-analyze verify --man=no flightrec.service")
    assert (verify.status, verify.stderr) == (0, "")


class TestAfterAHang:
    @pytest.fixture(scope="class")
    @classmethod
    def machine(cls, boot):
        machine = installed(boot)
        machine.fresh_daemon()
        machine.start_weston()
        machine.kernel_does("say before the hang", "hang")
        machine.run("systemctl stop animation")
        machine.wait_for_capture()
        machine.wait_for_quiet()
        yield machine
        machine.stop_weston()

    def test_it_is_captured(self, machine):
        kinds = [incident["kind"] for incident in machine.incidents()]

        assert [kind for kind in kinds if kind != "requested"] == ["hang"]

    @pytest.mark.parametrize("user", ["seated", "member"])
    def test_the_user_at_the_seat_and_the_group_may_read(self, machine, user):
        result = as_user(machine, user, "flightrec dump")

        assert result.stdout.startswith("flightrec report: GPU hang")
        assert "said before the hang" in result.stdout
        # systemd's line with the host's name is among those that a plain report leaves out.
        everything = as_user(machine, user, "flightrec dump --all").stdout
        assert "Hostname set to <<host-1>>" in everything
        assert "testbox" not in result.stdout + everything
        assert "hang" in as_user(machine, user, "flightrec list").stdout

    def test_only_the_group_gets_raw_dumps_and_may_change_things(self, machine):
        def archive_of(user):
            result = as_user(machine, user, f"flightrec export -o {user}.tar.gz")
            return machine.run(f"tar -tf /tmp/{user}.tar.gz"), result.stderr

        listing, notices = archive_of("seated")
        assert "report.txt" in listing
        assert "devcoredump" not in listing
        assert "devcoredump-0 was withheld" in notices
        assert "devcoredump-0" in archive_of("member")[0]

        incident = machine.incidents()[0]
        for command in ("dump --no-redact", "mask all", f"rm {incident['id']}"):
            assert_refused(as_user(machine, "seated", f"flightrec {command}"))
        assert "testbox" in as_user(machine, "member", "flightrec show --all --no-redact").stdout
        assert as_user(machine, "member", "flightrec mask default").status == 0

    def test_another_user_may_only_add_to_the_record(self, machine):
        for command in ("dump", "list", "show", "export -o stranger.tar.gz", "mask all", "rm x"):
            assert_refused(as_user(machine, "stranger", f"flightrec {command}"))
        assert as_user(machine, "stranger", "ls stranger.tar.gz /var/lib/flightrec").stdout == ""

        for command in ("status", "mark from a stranger", "trigger by a stranger"):
            assert as_user(machine, "stranger", f"flightrec {command}").status == 0
        flood = as_user(machine, "stranger", "sh -c 'seq 6 | xargs -n 1 -P 6 flightrec trigger'")
        assert "too many triggers" in flood.stderr


def test_leaving_the_seat_ends_the_right_to_read(machine):
    machine.start_weston()
    assert as_user(machine, "seated", "flightrec list").status == 0

    machine.stop_weston()

    wait_for(lambda: as_user(machine, "seated", "flightrec list").status, "the session to end", 60)


@pytest.mark.parametrize(
    "ending", ["kill -9 {pid}", "systemctl restart flightrec"], ids=["kill", "restart"]
)
def test_history_survives(machine, ending):
    word = ending.split()[0]
    machine.kernel_does(f"say before {word}")
    machine.run(f"flightrec mark before {word}")
    old_pid = machine.main_pid("flightrec")

    machine.run(f"{ending.format(pid=old_pid)}\necho say during {word} > /dev/fr_test")
    machine.wait_for_daemon(other_than=old_pid)
    machine.kernel_does(f"say after {word}")

    report = machine.dump()
    said = re.findall(rf"said (\w+) {word}", "\n".join(texts(report, "ring")))
    assert said == ["before", "during", "after"]
    assert f"before {word}" in texts(report, "mark")
    assert machine.incidents() == []


def test_a_report_has_the_log_from_boot_after_the_kernel_has_overwritten_it(machine):
    machine.run("for n in $(seq 1500); do printf 'log 6:%0200d' $n > /dev/fr_test; done")
    assert "Linux version" not in machine.run("dmesg")

    report = machine.fetch("flightrec show $(flightrec trigger --wait late)").decode()

    assert any(line.startswith("Linux version") for line in timeline(report, "kernel"))
    assert timeline(report, "kernel").count(f"{1500:0200}") == 1
    assert re.search(r"overwritten before this point: [\d,]+ kernel log lines", report)


def test_the_watchdog_is_fed(machine):
    fed = "systemctl show -P WatchdogTimestampMonotonic flightrec"
    first = machine.run(fed)

    wait_for(lambda: machine.run(fed) != first, "the watchdog", 30)


def test_a_reader_that_leaves_early_is_no_error(machine):
    result = machine.attempt("set -o pipefail; flightrec dump --all | head -1")

    assert (result.status, result.stderr) == (0, "")
    assert result.stdout.startswith("flightrec report")


def test_stopping_leaves_nothing_attached(machine):
    assert machine.run(OUR_BPF_OBJECTS)
    assert "__drm_dev_dbg" in machine.run("cat /sys/kernel/debug/kprobes/list")

    machine.run("systemctl stop flightrec")

    wait_for(lambda: not machine.run(OUR_BPF_OBJECTS), "the kernel to free everything", 30)
    assert machine.run("cat /sys/kernel/debug/kprobes/list") == ""
    assert machine.attempt("ls /run/flightrec").status


def test_with_the_daemon_down_root_still_reads_the_store(machine):
    machine.kernel_does("say before the hang", "hang")
    machine.run("systemctl stop flightrec")

    assert "said before the hang" in machine.fetch("flightrec dump").decode()

    assert_refused(machine.attempt("flightrec status"), "sudo systemctl start flightrec")
    assert_refused(as_user(machine, "member", "flightrec dump"), "sudo systemctl start flightrec")


def test_the_timeline_is_in_order_across_a_suspend_which_is_no_freeze(machine, request):
    request.addfinalizer(
        lambda: boot_again(machine, "systemctl stop flightrec; sync; echo b > /proc/sysrq-trigger")
    )
    machine.kernel_does("say going to sleep")

    machine.suspend()
    machine.kernel_does("say awake")

    report = machine.dump()
    steps = ("said going to sleep", "suspend entry", "Waiting for 5", "Waking up", "said awake")
    found = [(s, e["time"]) for e in entries(report) for s in steps if s in e["text"]]
    assert tuple(step for step, _ in found) == steps
    stamps = re.findall(r"([\d.]+)\] .*(?:Waiting for 5|Waking up)", machine.run("dmesg"))
    assert found[3][1] - found[2][1] < 1 < 4 < float(stamps[1]) - float(stamps[0])
    assert any("has slept for" in text for text in texts(report, "flightrec"))
    assert "Finished" in machine.run("journalctl -u flightrec-sleep -o cat")
    checkpoints = re.findall(r"checkpoint-(\d+)", machine.run("ls /var/lib/flightrec/boots/*"))
    assert any(found[0][1] < int(time) / 1e9 < found[1][1] for time in checkpoints)
    assert machine.incidents() == []


def boot_again(machine, command):
    machine.reboot(command)
    machine.wait_for_daemon()
    machine.load_test_module()
    wait_for(lambda: machine.status()["state"] == "recording", "the GPU")


def wait_for_last_boot(machine):
    wait_for(lambda: "see incident" in machine.run("journalctl -b -u flightrec"), "the last boot")


def wait_for_checkpoint(machine, text):
    machine.run(f"until zgrep -qa '{text}' /var/lib/flightrec/boots/*/check*; do sleep 1; done", 60)


def assert_one_whole_hang(machine):
    (hang,) = machine.incidents()
    report = machine.json("dump")
    assert (report["incident"]["id"], report["incident"]["complete"]) == (hang["id"], True)
    assert hang["signature"] == "amdgpu/hang/gfx-ring-timeout"
    assert any("running the job that will hang" in text for text in texts(report, "ring"))
    assert exported(machine)["devcoredump-0"] == dump_of(DUMP_BYTES)


def test_a_hang_just_before_a_reboot_is_saved(machine):
    boot_again(machine, "echo hang > /dev/fr_test; systemctl reboot")

    assert_one_whole_hang(machine)


def test_a_hang_while_the_display_server_stops_is_saved(machine):
    hang = "/bin/sh -c 'sleep 5; echo hang > /dev/fr_test'"
    machine.run(f'systemd-run --unit display -p "ExecStop={hang}" sleep infinity')

    boot_again(machine, "systemctl reboot")

    assert_one_whole_hang(machine)


class TestAfterAPowerCut:
    @pytest.fixture(scope="class")
    @classmethod
    def cut(cls, boot):
        """Cuts the power after a hang, and gives what the next boot began with."""
        machine = installed(boot)

        def started(unit, moment):
            return int(machine.run(f"systemctl show -P {moment}TimestampMonotonic {unit}"))

        machine.fresh_daemon()
        # As on distributions that keep no journal on disk.
        machine.run("rm -rf /var/log/journal; systemctl restart systemd-journald; sync")
        machine.kernel_does("say before the last hang", "hang")
        machine.kernel_does(f"log amdgpu {machine.gpu}: amdgpu: device lost from bus!")
        (hang,) = machine.wait_for_capture()
        machine.kernel_does("say the last words")
        wait_for_checkpoint(machine, "the last words")

        boot_again(machine, "echo b > /proc/sysrq-trigger")

        wait_for_last_boot(machine)
        return SimpleNamespace(
            machine=machine,
            hang=hang,
            incidents=machine.incidents(),
            lead=started("basic.target", "ActiveEnter") - started("flightrec", "ExecMainStart"),
            systemd_said=machine.run("journalctl -b -o cat _PID=1"),
        )

    def test_the_hang_explains_the_end_and_the_service_starts_early(self, cut):
        assert cut.incidents == [cut.hang]
        assert cut.lead > 0
        assert "ordering cycle" not in cut.systemd_said

    def test_after_an_underrun_and_another_reboot_dump_still_leads_with_the_hang(self, cut):
        machine, hang = cut.machine, cut.hang
        machine.kernel_does(f"log i915 {machine.gpu}: [drm] *ERROR* CPU pipe A FIFO underrun")
        incidents = machine.wait_for_capture(2)
        machine.kernel_does("routine 20000", "say a freeze that nothing noticed")

        boot_again(machine, "systemctl reboot")

        assert machine.incidents() == incidents, "a shutdown is no incident"
        report = machine.run("flightrec dump > bug.txt; cat bug.txt")
        assert report.startswith("flightrec report: GPU hang")
        assert re.search(f"^Incident +{hang['id']},", report, re.MULTILINE)
        assert re.search("^Ending +the boot ended without a shutdown", report, re.MULTILINE)
        assert re.search("that boot's journal: it was not kept", report)
        steps = (
            "said before the last hang",
            "timeout, signaled",
            "said the last words",
            "== In this boot: Timeline ==",
        )
        # Other tests may have staged hangs earlier in that boot.
        lead_up = re.sub(r"(?s)\n== Boot log.*?(?=\n== )", "", report)
        places = [lead_up.rindex(step) for step in steps]
        assert places == sorted(places)
        assert [report.count(step) for step in steps[::2]] == [1, 1]

        last_boot = report.partition("== In the previous boot: Timeline ==")[2]
        for text in (last_boot, machine.run("flightrec dump --boot -1")):
            assert "] routine 19999 " in text
            assert "said a freeze that nothing noticed" in text


def test_a_lock_up_with_no_gpu_message_leaves_its_checkpoint_journal_and_pstore(machine):
    ramoops = f"options ramoops mem_address={PSTORE_ADDRESS} mem_size=262144 record_size=32768"
    machine.run(
        "mkdir -p /var/log/journal; systemctl restart systemd-journald; journalctl --flush\n"
        f"echo {ramoops} > /etc/modprobe.d/ramoops.conf; modprobe ramoops\n"
        "mkdir /etc/systemd/system/flightrec.service.d; cd $_\n"
        "printf '[Unit]\\nWants=modprobe@ramoops.service\\nAfter=modprobe@ramoops.service' > a.conf"
    )
    machine.kernel_does("say rendering")
    wait_for_checkpoint(machine, "rendering")

    last = (
        "echo log only in the journal > /dev/fr_test\n"
        "until journalctl -kn 20 | grep -q 'only in the journal'; do sleep 0.1; done\n"
        "journalctl --sync; sync"
    )
    boot_again(machine, f"{last}; echo c > /proc/sysrq-trigger")

    wait_for_last_boot(machine)
    machine.run("rm -r /etc/systemd/system/flightrec.service.d; systemctl daemon-reload")
    unclean = machine.incidents()[-1]
    assert unclean["kind"] == "unclean"
    report = machine.run(f"flightrec show {unclean['id']}")
    assert "saw no sign of a GPU failure" in report
    assert any(line.endswith("said rendering") for line in timeline(report, "ring"))
    assert timeline(report, "kernel").count("only in the journal") == 1
    assert timeline(report, "journal")
    assert "Kernel panic - not syncing: sysrq triggered crash" in report.partition("== pstore")[2]


def assert_degraded(machine, cause, remedy):
    machine.run("systemctl stop flightrec; systemctl reset-failed; systemctl start flightrec")
    machine.run(f"flightrec mark still heard; echo log logged despite {cause} > /dev/fr_test")

    status = machine.attempt("flightrec status --json")
    (problem,) = json.loads(status.stdout)["problems"]
    assert status.status == 3
    passed_over = [passed["backend"] for passed in json.loads(status.stdout)["passed_over"]]
    assert (passed_over[:2], passed_over[-1]) == (["drm_trace", "ebpf"], "kmsg")
    assert cause in problem["cause"]
    assert remedy in problem["remedy"]
    report = machine.fetch("flightrec dump --since 2m").decode()
    for text in (problem["cause"], problem["remedy"], "still heard", f"logged despite {cause}"):
        assert text in report
    return report


def test_missing_bcc(machine):
    package = "/usr/lib/python3/dist-packages/bcc"
    machine.run(f"mv {package} /root")
    try:
        report = assert_degraded(machine, "bcc is not installed", "python3-bpfcc")
        assert "Backend    tracefs" in report
    finally:
        machine.run("systemctl stop flightrec")
        machine.run(f"mv /root/bcc {package}")


@pytest.fixture
def lock_down(machine):
    """Only a reboot undoes it."""
    yield lambda mode: machine.run(f"echo {mode} > /sys/kernel/security/lockdown")
    boot_again(machine, "systemctl reboot")


def test_integrity_lockdown_does_no_harm(machine, lock_down):
    lock_down("integrity")
    machine.fresh_daemon()
    machine.kernel_does("say under lockdown")

    assert texts(machine.json("dump --since 1m"), "ring")[-1].endswith("said under lockdown")


def test_confidentiality_lockdown(machine, lock_down):
    lock_down("confidentiality")

    assert_degraded(machine, "lockdown", "lockdown=integrity")

    # The kernel log is all that is left, and it works.
    machine.begin_here()
    machine.run("flightrec mask full --for 1m; echo say in confidence > /dev/fr_test")
    assert any(text.endswith("said in confidence") for text in texts(machine.dump(), "ring"))


def test_make_uninstall_leaves_only_the_incidents(machine):
    machine.run("flightrec trigger kept; cp -al /usr/local /usr/local.kept")
    try:
        machine.run("cd /opt/rig/source; make uninstall")

        left = machine.run("find /etc /usr/local /run/flightrec* -name '*flightrec*' || true")
        assert left.split() in ([], ["/etc/flightrec.toml"])
        assert machine.attempt("systemctl is-active flightrec").stdout == "inactive\n"
        assert machine.run("ls /var/lib/flightrec/incidents")
    finally:
        machine.run("rm -r /usr/local; mv /usr/local.kept /usr/local; flightrec service install")
