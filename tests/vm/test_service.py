"""The service's whole life on a fresh Debian 12, in order, on a guest of its own."""

import json
import re

import pytest

from ..reports import entries, texts, timeline
from .rig.machine import PSTORE_ADDRESS, wait_for

pytestmark = pytest.mark.xdist_group("service")

OFFLINE = "PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/rig/wheels"
OUR_BPF_OBJECTS = "(bpftool prog; bpftool map) | grep ' name fr_' || true"


@pytest.fixture
def machine(boot):
    return boot("service", "6.1", may_reboot=True, log_size="256K")


def as_user(machine, user, command):
    return machine.attempt(f"cd /tmp; runuser -u {user} -- {command}")


def assert_refused(result, remedy="sudo"):
    assert (result.status, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 2
    assert remedy in result.stderr


def test_make_install_ends_with_the_status(machine):
    output = machine.run(f"cd /opt/rig/source; {OFFLINE} make install", seconds=900)

    assert re.search(r"flightrec is recording DRM debug messages\.\n\n(.+\n)+$", output)
    assert machine.run("systemctl is-enabled flightrec; systemctl is-active flightrec").split() == [
        "enabled",
        "active",
    ]
    assert machine.run("stat -c '%a %U' /var/lib/flightrec") == "700 root\n"
    verify = machine.attempt("systemd-analyze verify --man=no flightrec.service")
    assert (verify.status, verify.stderr) == (0, "")


def test_a_hang_is_captured(machine):
    machine.run("usermod -aG flightrec member")
    machine.start_weston()

    machine.kernel_does("say before the hang", "hang")
    machine.run("systemctl stop animation")

    assert [incident["kind"] for incident in machine.wait_for_capture()] == ["hang"]


@pytest.mark.parametrize("user", ["seated", "member"])
def test_the_user_at_the_seat_and_the_group_may_read(machine, user):
    result = as_user(machine, user, "flightrec dump")

    assert result.stdout.startswith("flightrec report: GPU hang")
    assert "said before the hang" in result.stdout
    assert "testbox" not in result.stdout
    assert "hang" in as_user(machine, user, "flightrec list").stdout


def test_only_the_group_gets_raw_dumps_and_may_change_things(machine):
    def archive_of(user):
        result = as_user(machine, user, f"flightrec export -o {user}.tar.gz")
        return machine.run(f"tar -tf /tmp/{user}.tar.gz"), result.stderr

    listing, notices = archive_of("seated")
    assert "report.txt" in listing
    assert "devcoredump" not in listing
    assert "devcoredump-0 was withheld" in notices
    assert "devcoredump-0" in archive_of("member")[0]

    (incident,) = machine.incidents()
    for command in ("dump --no-redact", "mask all", f"rm {incident['id']}"):
        assert_refused(as_user(machine, "seated", f"flightrec {command}"))
    assert "testbox" in as_user(machine, "member", "flightrec show --no-redact").stdout
    assert as_user(machine, "member", "flightrec mask default").status == 0


def test_another_user_may_only_add_to_the_record(machine):
    for command in ("dump", "list", "show", "export -o stranger.tar.gz", "mask all", "rm x"):
        assert_refused(as_user(machine, "stranger", f"flightrec {command}"))
    assert as_user(machine, "stranger", "ls stranger.tar.gz /var/lib/flightrec").stdout == ""

    for command in ("status", "mark from a stranger", "trigger by a stranger"):
        assert as_user(machine, "stranger", f"flightrec {command}").status == 0
    flood = as_user(machine, "stranger", "sh -c 'seq 6 | xargs -n 1 -P 6 flightrec trigger'")
    assert "too many triggers" in flood.stderr


def test_leaving_the_seat_ends_the_right_to_read(machine):
    machine.stop_weston()

    wait_for(lambda: as_user(machine, "seated", "flightrec list").status, "the session to end", 60)


@pytest.mark.parametrize(
    "ending", ["kill -9 {pid}", "systemctl restart flightrec"], ids=["kill", "restart"]
)
def test_history_survives(machine, ending):
    word = ending.split()[0]
    machine.begin_here()
    machine.kernel_does(f"say before {word}")
    machine.run(f"flightrec mark before {word}")
    old_pid = machine.main_pid("flightrec")
    incidents = machine.incidents()

    machine.run(f"{ending.format(pid=old_pid)}\necho say during {word} > /dev/fr_test")
    machine.wait_for_daemon(other_than=old_pid)
    machine.kernel_does(f"say after {word}")

    report = machine.dump()
    said = re.findall(rf"said (\w+) {word}", "\n".join(texts(report, "ring")))
    assert said == ["before", "during", "after"]
    assert f"before {word}" in texts(report, "mark")
    assert machine.incidents() == incidents


def test_a_desktop_session_is_notified_at_login_and_when_an_incident_comes(machine):
    """The guest has no notification server, so a script stands in for the call to one."""
    told = "cat /tmp/notified || true"
    machine.run(
        "printf '#!/bin/sh\\necho \"$@\" >> /tmp/notified' > /usr/local/bin/busctl\n"
        "chmod +x /usr/local/bin/busctl; systemctl start user@$(id -u member)\n"
        "runuser -u member -- env XDG_RUNTIME_DIR=/run/user/$(id -u member) sh -ec '\n"
        "  systemctl --user enable flightrec-notify\n"
        "  systemd-run --user -p Wants=graphical-session.target sleep 600'"
    )
    try:
        wait_for(lambda: "The GPU hung" in machine.run(told), "the notification at login")
        asked = machine.run("flightrec trigger news").strip()
        wait_for(lambda: asked in machine.run(told), "the notification of a new incident")
    finally:
        machine.run("rm /usr/local/bin/busctl; systemctl stop user@$(id -u member)")


def test_a_report_has_the_log_from_boot_after_the_kernel_has_overwritten_it(machine):
    machine.run("for n in $(seq 1500); do printf 'log 6:%0200d' $n > /dev/fr_test; done")
    assert "Linux version" not in machine.run("dmesg")

    report = machine.fetch("flightrec show $(flightrec trigger --wait late)").decode()

    assert timeline(report, "kernel")[0].startswith("Linux version")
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
    assert "said before the hang" in machine.fetch("flightrec dump").decode()

    assert_refused(machine.attempt("flightrec status"), "sudo systemctl start flightrec")
    assert_refused(as_user(machine, "member", "flightrec dump"), "sudo systemctl start flightrec")


def test_the_timeline_is_in_order_across_a_suspend_which_is_no_freeze(machine):
    machine.run("systemctl start flightrec")
    machine.begin_here()
    incidents = machine.incidents()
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
    assert machine.incidents() == incidents


def boot_again(machine, command):
    machine.reboot(command)
    machine.wait_for_daemon()
    machine.load_test_module()
    wait_for(lambda: machine.status()["state"] == "recording", "the GPU")


def wait_for_checkpoint(machine, text):
    machine.run(f"until zgrep -qa '{text}' /var/lib/flightrec/boots/*/check*; do sleep 1; done", 60)


def test_a_hang_then_a_power_cut_and_the_service_starts_early_in_the_next_boot(machine):
    def started(unit, moment):
        return int(machine.run(f"systemctl show -P {moment}TimestampMonotonic {unit}"))

    # As on distributions that keep no journal on disk.
    machine.run("rm -r /var/log/journal; systemctl restart systemd-journald; sync")
    count = len(machine.incidents())
    machine.kernel_does("say before the last hang", "hang")
    hang = machine.wait_for_capture(after=count)[-1]
    machine.kernel_does("say the last words")
    wait_for_checkpoint(machine, "the last words")

    boot_again(machine, "echo b > /proc/sysrq-trigger")

    assert started("flightrec", "ExecMainStart") < started("basic.target", "ActiveEnter")
    assert "ordering cycle" not in machine.run("journalctl -b -o cat _PID=1")
    wait_for(lambda: "see incident" in machine.run("journalctl -b -u flightrec"), "the last boot")
    assert machine.incidents()[count:] == [hang], "the hang explains the end"


def test_after_an_underrun_and_another_reboot_dump_still_leads_with_the_hang(machine):
    count = len(machine.incidents())
    machine.run("mkdir /var/log/journal")
    machine.kernel_does(f"log i915 {machine.gpu}: [drm] *ERROR* CPU pipe A FIFO underrun")
    *_, hang, underrun = machine.wait_for_capture(after=count)
    machine.kernel_does("routine 20000", "say a freeze that nothing noticed")

    boot_again(machine, "systemctl reboot")

    assert machine.incidents()[count:] == [underrun], "a shutdown is no incident"
    report = machine.run("flightrec dump > bug.txt; cat bug.txt")
    assert report.startswith("flightrec report: GPU hang")
    assert re.search(f"^Incident +{hang['id']},", report, re.MULTILINE)
    assert re.search("^Ending +the boot ended without a shutdown", report, re.MULTILINE)
    assert re.search("that boot's journal: it was not kept", report)
    steps = (
        "said before the last hang",
        "timeout, signaled",
        "said the last words",
        "this boot ==",
    )
    places = [report.rindex(step) for step in steps]
    assert places == sorted(places)
    assert [report.count(step) for step in steps[::2]] == [1, 1]

    last_boot = machine.run("flightrec dump --boot -1")
    assert "] routine 19999 " in last_boot
    assert "said a freeze that nothing noticed" in last_boot


def test_a_lock_up_with_no_gpu_message_leaves_its_checkpoint_journal_and_pstore(machine):
    ramoops = f"options ramoops mem_address={PSTORE_ADDRESS} mem_size=262144 record_size=32768"
    machine.run(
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

    wait_for(lambda: "see incident" in machine.run("journalctl -b -u flightrec"), "the last boot")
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


def test_integrity_lockdown_does_no_harm(machine):
    machine.run("echo integrity > /sys/kernel/security/lockdown; systemctl start flightrec")
    machine.kernel_does("say under lockdown")

    assert texts(machine.json("dump --since 1m"), "ring")[-1].endswith("said under lockdown")
    machine.run("systemctl stop flightrec")


def test_confidentiality_lockdown(machine):
    machine.run("echo confidentiality > /sys/kernel/security/lockdown")

    assert_degraded(machine, "lockdown", "lockdown=integrity")

    # The kernel log is all that is left, and it works.
    machine.begin_here()
    machine.run("flightrec mask full --for 1m; echo say in confidence > /dev/fr_test")
    assert any(text.endswith("said in confidence") for text in texts(machine.dump(), "ring"))


def test_make_uninstall_leaves_only_the_incidents(machine):
    machine.run("systemctl start flightrec; cd /opt/rig/source; make uninstall")

    assert machine.run("find /etc /usr/local /run/flightrec* -name '*flightrec*' || true") == ""
    assert machine.attempt("systemctl is-active flightrec").stdout == "inactive\n"
    assert machine.run("ls /var/lib/flightrec/incidents")
