"""A compositor's last words, and a socket that a stranger abuses."""

import json

import pytest

from ..helpers.reports import entries, texts
from ..helpers.vm.guest import AS_SEATED

ON_FAILURE = "[Unit]\nOnFailure=flightrec-failure@%n.service\n"
DAEMON = "/proc/$(systemctl show -P MainPID flightrec)"


@pytest.mark.kernels("newest")
def test_a_c_program_triggers_from_its_sigsegv_handler(guest):
    guest.fresh_daemon()
    guest.kernel_does("say before the crash")

    # The daemon reads only once the program is dead.
    pid, status = guest.run(
        "daemon=$(systemctl show -P MainPID flightrec); kill -STOP $daemon; cd /tmp\n"
        "setpriv --reuid=stranger --regid=stranger --clear-groups /opt/rig/crasher & echo $!\n"
        "wait $! || echo $?; echo say after the crash > /dev/fr_test; kill -CONT $daemon"
    ).split()

    (incident,) = guest.wait_for_capture()
    assert int(status) == 128 + 11
    assert incident == incident | {"kind": "requested", "process": "crasher", "pid": int(pid)}
    steps = [
        "said before the crash",
        "about to crash",
        "caught SIGSEGV",
        "said after the crash",
    ]
    assert [s for text in texts(guest.json("show")) for s in steps if text.endswith(s)] == steps


@pytest.mark.kernels("6.12")
@pytest.mark.gate
def test_a_killed_unit_is_reported_by_on_failure(guest):
    guest.fresh_daemon()
    drop_in = "/run/systemd/system/weston.service.d"
    guest.run(
        f"mkdir -p {drop_in}; echo '{ON_FAILURE}' > {drop_in}/a.conf; systemctl daemon-reload"
    )
    try:
        guest.kernel_does("say before Weston")
        guest.start_weston()
        guest.wait_for_frames(1)
        weston = guest.main_pid("weston")
        guest.kernel_does("say before the kill")
        guest.run(f"kill -KILL {weston}")
        guest.wait_for_capture()
        guest.wait_for_quiet()
    finally:
        guest.run(f"rm -r {drop_in}; systemctl daemon-reload")

    assert [incident["signature"] for incident in guest.incidents()] == ["crash/weston-sigkill"]
    timeline = entries(guest.json("show"))

    def places(source, text="", pid=None):
        return [
            place
            for place, entry in enumerate(timeline)
            if entry["source"] == source
            and text in entry["text"]
            and pid in (None, entry.get("pid"))
        ]

    (start,), (kill,) = places("ring", "said before Weston"), places("ring", "said before the kill")
    (trigger,) = places("trigger", "weston.service failed: signal (killed KILL)")
    journal, ring = places("journal", pid=weston), places("ring", pid=weston)
    assert start < journal[0] < journal[-1] < trigger
    assert any(journal[0] < place < journal[-1] for place in ring), "they are interleaved"
    assert journal[0] < kill < trigger

    unit = "/run/systemd/user/compositor.service"
    guest.run(
        "systemctl start user@1000; mkdir -p /run/systemd/user\n"
        f"echo '{ON_FAILURE}[Service]\nExecStart=sh -c \"echo it broke; sleep 1; exit 1\"' \\\n"
        f"  > {unit}\n"
        f"{AS_SEATED} sh -c 'systemctl --user daemon-reload; systemctl --user start compositor'"
    )
    _, second = guest.wait_for_capture(2)
    guest.run(f"rm {unit}")
    report = guest.json(f"show {second['id']}")
    assert texts(report, "trigger")[-1] == "compositor.service failed: exit-code (exited 1)"
    assert second["process"] == "compositor.service"
    assert "it broke" in texts(report, "journal")


@pytest.mark.kernels("newest")
def test_the_handler_and_the_unit_of_a_program_that_is_no_master_make_one_incident(guest):
    guest.fresh_daemon()

    guest.run(
        "systemd-run --unit nested --collect "
        "-p OnFailure=flightrec-failure@nested.service.service "
        "sh -c 'echo my last line; sleep 1; exec /opt/rig/crasher'"
    )

    guest.wait_for_capture()
    guest.wait_for_quiet()
    report = guest.json("show")
    assert [incident["process"] for incident in guest.incidents()] == ["crasher"]
    assert len(texts(report, "trigger")) == 2
    assert "my last line" in texts(report, "journal")


@pytest.mark.kernels("6.1")
def test_a_hang_is_captured_while_a_stranger_abuses_the_socket(guest):
    def own_memory_kib():
        return int(guest.run(f"awk '/^RssAnon/ {{ print $2 }}' {DAEMON}/status"))

    def abuse(*ways):
        guest.run(
            "rm -f /run/abuse.out; systemd-run --quiet --collect --uid stranger "
            "--property StandardOutput=file:/run/abuse.out "
            f"python3 /opt/rig/guest/abuse.py /run/flightrec/socket {' '.join(ways)}"
        )

    def outcomes(count):
        guest.run(f'until [ "$(grep -sc . /run/abuse.out)" = {count} ]; do sleep 0.5; done', 120)
        return [json.loads(line) for line in guest.run("cat /run/abuse.out").splitlines()]

    guest.fresh_daemon()
    before = own_memory_kib()
    abuse("garbage", "endless", "deaf", "crowd")
    garbage, endless, _, crowd = outcomes(4)
    assert garbage == {endless: 50, "no answer": 50}
    assert "too many connections" in crowd
    assert own_memory_kib() - before < 4096

    # The hang comes as the flood begins, with the crowd's connections still open.
    abuse("crowd", "flood")
    guest.run("until [ -s /run/abuse.out ]; do sleep 0.1; done; echo hang > /dev/fr_test", 120)

    assert [incident["kind"] for incident in guest.wait_for_capture()] == ["hang"]
    assert outcomes(2)[1] == "shut out"
    report = guest.json("show")
    assert any("running the job that will hang" in text for text in texts(report, "ring"))
    assert [dump["whole"] for dump in report["incident"]["crash_dumps"]] == [True]
    # A capture's threads and buffers account for most of this.
    assert own_memory_kib() - before < 12288
