"""Two people and a login screen take turns at one seat, each in a real logind session."""

import shlex

import pytest

from ..helpers.reports import first_screen

pytestmark = pytest.mark.kernels("6.12")

SWAY = "00:00:01.000 [ERROR] [wlr] [backend/drm/atomic.c:79] Atomic commit failed:"
SWITCH = (
    "busctl call org.freedesktop.login1 /org/freedesktop/login1/seat/seat0 "
    "org.freedesktop.login1.Seat SwitchTo u"
)
PARTS = ("file", "journal", "mark")


def log_in(guest, user, vt, session_class="user"):
    """Starts a display server that logs to a private file and to the journal. Gives its pid."""
    script = (
        f"umask 077; exec 2> ~/.xsession-errors; echo '{SWAY} file_{vt}' >&2\n"
        f"echo 'searching for chat_{vt}' >&2; echo chat_{vt} | systemd-cat -t sway\n"
        f"echo '{SWAY} journal_{vt}' | systemd-cat -t sway; flightrec mark mark_{vt}\n"
        "exec /opt/rig/commit frame drop wait"
    )
    properties = [f"User={user}", "PAMName=login", f"TTYPath=/dev/tty{vt}", "StandardInput=tty"]
    properties += ["StandardOutput=null", "SupplementaryGroups=video"]
    variables = ["XDG_SEAT=seat0", f"XDG_VTNR={vt}", f"XDG_SESSION_CLASS={session_class}"]
    options = [*(f"-p{it}" for it in properties), *(f"-E{it}" for it in variables)]
    command = ["systemd-run", "--collect", f"--unit=login-{vt}", *options, "sh", "-c", script]
    guest.run(f"{SWITCH} {vt}; {shlex.join(command)}")
    pid = guest.main_pid(f"login-{vt}")
    noted = f'"pid": {pid}, .*/home/{user}/'
    guest.run(f"until grep -q '{noted}' /run/flightrec/notebook.json; do sleep 1; done", 90)
    return pid


@pytest.fixture
def machine(guest):
    guest.fresh_daemon()
    yield guest
    guest.run(f"systemctl stop 'login-*'; rm -f /home/*/.xsession-errors; {SWITCH} 1")


def as_user(guest, user, script):
    return guest.attempt(f"cd /tmp; runuser -u {user} -- bash -ec {shlex.quote(script)}")


@pytest.mark.gate
def test_a_second_login_gets_none_of_the_firsts_evidence(machine):
    log_in(machine, "seated", 7)
    log_in(machine, "stranger", 8)

    second = as_user(machine, "stranger", "flightrec dump")

    assert [f"{part}_8" in second.stdout for part in PARTS] == [True] * 3
    assert [part for part in (*PARTS, "chat") if f"{part}_7" in second.stdout] == []
    assert "chat_8" not in second.stdout
    for told in (first_screen(second.stdout), second.stderr):
        assert "another user's: journal lines, log files, marks" in told


def test_no_command_gives_away_another_users_crash_or_request(machine):
    pid = log_in(machine, "seated", 7)
    request = as_user(machine, "seated", "flightrec trigger --wait reason_7").stdout.strip()
    machine.run(f"kill -SEGV {pid}")
    crash = machine.wait_for_capture(2)[1]["id"]
    own = machine.run(f"flightrec show {crash}; flightrec show {request}")
    machine.run("systemctl restart flightrec")
    log_in(machine, "stranger", 8)
    commands = ["dump --all", "dump --json", "dump --boot 0", "list", "list --json", "history"]
    commands += ["status --json", "check --json || :", "top --plain -n 1", "show --summary"]
    commands += ["export --perfetto --now -o -"]
    for name in (request, crash):
        commands += [f"show {name}", f"show {name} --json", f"show {name} --summary --json"]
        commands += [f"export {name} -o - | tar -xzO", f"export --perfetto {name} -o -"]

    for command in commands:
        result = as_user(machine, "stranger", f"set -o pipefail; flightrec {command}")
        assert (command, result.status, bool(result.stdout)) == (command, 0, True), result.stderr
        found = [p for p in (*PARTS, "chat", "reason") if f"{p}_7" in result.stdout + result.stderr]
        assert (command, found) == (command, [])

    assert [f"{part}_7" in own for part in (*PARTS, "reason", "chat")] == [True] * 4 + [False]
    assert "chat_7" in machine.run(f"flightrec show {crash} --no-redact")
    machine.run("systemctl stop login-8")
    log_in(machine, "seated", 7)
    assert "file_7" in as_user(machine, "seated", f"flightrec show {crash}").stdout


def test_a_login_screen_may_read_nothing_and_is_told_nothing(machine):
    machine.kernel_does("hang")
    machine.wait_for_capture()
    log_in(machine, "stranger", 8, "greeter")
    active = "loginctl show-session $(loginctl show-seat seat0 --value -p ActiveSession)"
    assert {"Class=greeter", "Name=stranger"} <= set(machine.run(active).split())

    for command in ("list", "dump", "top --plain -n 1", "check"):
        assert (
            "the user at the screen" in as_user(machine, "stranger", f"flightrec {command}").stderr
        )
    # For anyone else this fails, as no desktop would take the notification.
    assert as_user(machine, "stranger", "flightrec notify").status == 0
    assert as_user(machine, "member", "flightrec notify").status == 1
