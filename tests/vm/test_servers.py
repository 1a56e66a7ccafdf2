"""Display servers that crash, are stuck or are refused, known by their role alone."""

import re

import pytest

from ..helpers.reports import first_screen, texts
from ..helpers.vm.machine import wait_for

COMMIT = "/opt/rig/commit"
ON_FAILURE = "-p OnFailure=flightrec-failure@homemade.service.service"


def outcome(guest):
    return wait_for(lambda: guest.json("show")["incident"]["outcome"], "the outcome")


@pytest.fixture
def server(guest):
    """server(STEPS) starts a display server with a name that no list has, and gives its pid."""

    def start(steps, options=""):
        guest.run(f"systemd-run --unit homemade --collect {options} {COMMIT} {steps}")
        return guest.main_pid("homemade")

    guest.any_daemon()
    yield start
    guest.run("systemctl stop homemade || true")


@pytest.mark.gate
def test_a_compositor_that_was_idle_before_the_daemon_started_is_seen_to_crash(guest):
    guest.reset()
    guest.start_weston()
    guest.wait_for_frames(1)
    guest.run("systemctl stop animation; sleep 2; systemctl start flightrec")
    weston = guest.main_pid("weston")
    (seen,) = wait_for(lambda: guest.json("dump")["boots"][0]["servers"], "the compositor")

    guest.run(f"kill -SEGV {weston}")

    (incident,) = guest.wait_for_capture()
    screen = first_screen(guest.run("flightrec dump"))
    assert (seen["process"], seen["pid"]) == ("weston", weston)
    assert incident["signature"] == "crash/weston-sigsegv"
    assert incident["crash"] == {"process": "weston", "pid": weston, "cause": "SIGSEGV"}
    assert screen.startswith("flightrec report: crash of weston (SIGSEGV)\n")
    assert re.search(r"^Signal +weston died of SIGSEGV, sent by bash, pid \d+$", screen, re.M)
    version = guest.run("dpkg-query -Wf '${Version}' weston")
    assert f"weston {version}, /usr/bin/weston" in screen
    assert any("weston" in line for line in texts(guest.json("show"), "journal"))


@pytest.mark.gate
def test_the_handler_the_unit_and_the_probes_make_one_incident(guest, server):
    server("frame crash", ON_FAILURE)

    wait_for(lambda: "homemade.service failed" in guest.attempt("flightrec show").stdout, "it")
    guest.run("while systemctl is-active 'flightrec-failure@*' | grep activating; do sleep 1; done")

    (incident,) = guest.wait_for_capture()
    report = guest.json("show")
    assert (incident["kind"], incident["signature"]) == ("crash", "crash/commit-sigsegv")
    assert report["incident"]["signal"] == "commit died of SIGSEGV, raised by the kernel"
    assert "caught a fatal signal" in texts(report, "trigger")
    assert "frame 0" in texts(report, "journal")
    assert any("segfault at 0 " in line for line in texts(report, "kernel"))


@pytest.mark.kernels("6.1", "newest")
def test_the_oom_killer_is_named(guest, server):
    server("frame eat", "-p MemoryMax=30M")

    assert [incident["signature"] for incident in guest.wait_for_capture()] == ["crash/commit-oom"]


@pytest.mark.kernels("6.12")
def test_a_crash_joins_the_hang_before_it_and_a_later_one_leads(guest, server):
    pid = server("frame wait")
    guest.run(f"sleep 2; echo hang > /dev/fr_test; sleep 2; kill -ABRT {pid}")
    guest.wait_for_capture()
    guest.wait_for_quiet()
    joined = first_screen(guest.run("flightrec dump"))

    pid = server("frame wait")
    guest.run(f"sleep 2; kill -KILL {pid}")

    hang, crash = guest.wait_for_capture(2)
    later = first_screen(guest.run("flightrec dump"))
    assert re.match(r"flightrec report: GPU hang .*, with a crash of commit \(SIGABRT\)\n", joined)
    assert later.startswith("flightrec report: crash of commit (SIGKILL)\n")
    assert re.search(f"^Also +{hang['id']}, .* ago: GPU hang, with a crash", later, re.M)
    assert re.findall(r"hang\+crash| crash ", guest.run("flightrec list")) == [
        "hang+crash",
        " crash ",
    ]
    assert crash["signature"] == "crash/commit-sigkill"


@pytest.mark.kernels("6.12")
def test_ends_and_failures_that_are_no_incident(guest, server):
    guest.run(
        f"{COMMIT} frame; {COMMIT} frame refused frame; {COMMIT} $(yes tested | head -50)\n"
        f"ends() {{ {COMMIT} $1 & sleep 2; shift; for s; do kill -$s $!; done; wait $! || :; }}\n"
        "ends 'frame wait' TERM; ends 'frame wait' HUP; ends 'frame deaf wait' TERM KILL\n"
        "ends 'frame close wait' SEGV; ends 'wait' SEGV"
    )
    # It is refused and stopped, but it is no longer the master.
    pid = server("frame drop failing wait")
    guest.run(f"sleep 8; kill -STOP {pid}; sleep 12")

    (seen,) = [s for s in guest.dump()["boots"][0]["servers"] if s["pid"] == pid]
    assert seen["state"] == "switched-away"
    assert guest.incidents() == []


@pytest.mark.gate
def test_a_stopped_server_is_stuck_until_it_continues(guest, server):
    pid = server("frame wait")
    guest.run(f"sleep 2; kill -STOP {pid}")

    (incident,) = guest.wait_for_capture()
    report = guest.run("flightrec dump")
    guest.run(f"kill -CONT {pid}")

    assert (incident["signature"], incident["pid"]) == ("display/commit-stopped", pid)
    assert report.startswith("flightrec report: frozen screen: commit is stuck\n")
    assert f"commit, pid {pid}: stopped by a signal" in first_screen(report)
    assert "do_signal_stop" in report.partition("== Threads of commit ==")[2]
    assert outcome(guest).startswith("recovered")


@pytest.mark.kernels("newest")
@pytest.mark.parametrize(
    ("steps", "signature"),
    [
        ("frame block", "display/commit-blocked"),
        ("epoll unread wait", "display/commit-flip-unread"),
        ("frame poll unread wait", "display/commit-flip-unread"),
        ("frame deadlock", "display/commit-in-crash-handler"),
    ],
)
def test_other_ways_to_be_stuck(guest, server, steps, signature):
    server(steps)

    assert [incident["signature"] for incident in guest.wait_for_capture()] == [signature]


@pytest.mark.kernels("6.1", "newest")
def test_commits_that_keep_failing_are_a_frozen_screen(guest, server):
    server("frame failing sleep frame wait")

    (incident,) = guest.wait_for_capture()

    assert incident["signature"] == "virtio_gpu/display/commits-failing-einval"
    assert (incident["process"], incident["device"]) == ("commit", guest.gpu)
    assert outcome(guest).startswith("recovered")


def until_done(guest, pid, step):
    """Waits for the server to finish a step, and gives the step's result."""
    lines = f"journalctl -o cat _PID={pid} | grep '^{step} ' || true"
    return int(wait_for(lambda: guest.run(lines), step).split()[-1])


def state_of(guest, pid):
    return next(s["state"] for s in guest.dump()["boots"][0]["servers"] if s["pid"] == pid)


@pytest.mark.gate
def test_failed_legacy_flips_are_a_glitch_and_hide_no_freeze(guest, server):
    pid = server("frame bad-flips wait")
    (glitch,) = guest.wait_for_capture()
    state = state_of(guest, pid)

    guest.run(f"kill -STOP {pid}")

    assert (glitch["glitch"], state) == (True, "idle")
    assert guest.wait_for_capture(2)[1]["signature"] == "display/commit-stopped"


@pytest.mark.kernels("6.12")
def test_a_server_that_gave_up_has_not_recovered_and_can_freeze_again(guest, server):
    pid = server("frame failing wait")
    guest.wait_for_capture()
    guest.wait_for_quiet()

    guest.run(f"kill -STOP {pid}")

    refused, stopped = guest.wait_for_capture(2)
    assert stopped["signature"] == "display/commit-stopped"
    assert guest.json(f"show {refused['id']}")["incident"]["outcome"] is None


@pytest.mark.kernels("6.12")
def test_an_idle_program_that_reads_events_only_when_it_draws_is_well(guest, server):
    pid = server("frame flip wait")

    assert until_done(guest, pid, "flip") == 0
    guest.run("sleep 20")

    assert state_of(guest, pid) == "idle"
    assert guest.incidents() == []


@pytest.mark.kernels("6.12")
def test_brief_waits_in_the_kernel_are_not_named_and_the_greeter_comes_last(guest, server):
    guest.run(f"cp {COMMIT} /opt/greeter; /opt/greeter frame pause pause pause")
    pid = server("frame pause naps")
    until_done(guest, pid, "pause")

    report = guest.run("flightrec dump")

    assert re.search(r"^Server +(.*?);", report, re.M)[1] == f"commit, pid {pid}: idle"
    assert set(re.findall(r"^Compositor +(\w+)", report, re.M)) == {"commit"}


@pytest.mark.kernels("6.12")
def test_log_files_are_read_with_their_users_rights(guest, server):
    guest.run(
        "cd ~seated; echo for root alone > /root/secret; chmod 700 /root\n"
        "install -o seated /root/secret /root/theirs\n"
        "runuser -u seated -- sh -ec 'mkdir -p .local/share/xorg; touch own\n"
        "  ln -sf /root/secret .xsession-errors; cd .local/share/xorg; rm -f Xorg.*\n"
        "  ln -s /root/theirs Xorg.0.log; mkfifo Xorg.1.log; echo my own line > Xorg.2.log'"
    )
    as_seated = (
        "-p User=seated -p SupplementaryGroups=video -p StandardOutput=append:/home/seated/own"
    )
    pid = server("frame wait", as_seated)

    guest.run(f"sleep 3; touch ~seated/.local/share/xorg/Xorg.2.log; kill -SEGV {pid}")

    guest.wait_for_capture()
    report = guest.run("flightrec show --no-redact")
    guest.run("rm -r ~seated/{.local/share/xorg,.xsession-errors,own}")
    assert re.findall(r"== End of (\S+) ==\n\n\| (.*)", report) == [
        ("own", "frame 0"),
        ("Xorg.2.log", "my own line"),
    ]
    assert "for root alone" not in report
