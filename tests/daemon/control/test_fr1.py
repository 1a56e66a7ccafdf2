"""include/flightrec.h, its Python twin and `trigger --wait`."""

import json
import signal
import socket
import subprocess
import time

import pytest

from flightrec import client
from flightrec.daemon.control import fr1

from ...conftest import until
from ...helpers.processes import COMPOSITOR, SUDO, as_user, stopped
from ...helpers.reports import entries, texts
from ...helpers.vm.payload import GUEST_FILES, PROJECT

CRASHER = (GUEST_FILES / "crasher.c").read_text()
# Usage: COUNT [TEXT]. SIGPIPE has its default action.
MARKER = """
#include <stdlib.h>
#include <flightrec.h>
int main(int argc, char **argv)
{
    int free_fd = dup(0);
    close(free_fd);
    for (int left = atoi(argv[1]); left; left--) {
        errno = EDOM;
        flightrec_mark(argc > 2 ? argv[2] : NULL);
        if (errno != EDOM)
            return 1;
    }
    return dup(0) == free_fd ? 0 : 2;
}
"""
# All are in signal-safety(7), but for getauxval(), which glibc's manual marks AS-Safe.
SAFE = """clock_gettime close connect getauxval memcpy memset open read sendmsg socket strlen
    strncmp environ __errno_location""".split()
WARNINGS = "-Wall -Wextra -Werror -Wpedantic -Wconversion -Wshadow -Wcast-qual -Wredundant-decls"


def build(source, output, compiler="cc -xc -O2"):
    command = [*compiler.split(), *WARNINGS.split(), f"-I{PROJECT}/include", "-", "-o", output]
    subprocess.run(command, input=source, text=True, check=True)
    return output


@pytest.fixture(scope="module")
def marker(tmp_path_factory):
    return build(MARKER, tmp_path_factory.mktemp("c") / "marker")


@pytest.fixture(params=["C", "Python"])
def mark(request, marker, socket_path):
    def in_c(text, count=1):
        words = [] if text is None else [text]
        subprocess.run(
            [marker, str(count), *words], stdin=subprocess.DEVNULL, check=True, timeout=60
        )

    def in_python(text, count=1):
        for _ in range(count):
            client.mark_nowait(text)

    return in_c if request.param == "C" else in_python


@pytest.fixture
def listener(socket_path):
    """Accepts only when a test does, like a daemon that is stopped."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(socket_path))
        listener.listen(4)
        listener.settimeout(60)
        yield listener


def next_bytes(listener):
    with listener.accept()[0] as connection:
        return connection.recv(1 << 16)


@pytest.mark.parametrize(
    "compiler",
    [
        "cc -xc -std=c99",
        "cc -xc -std=c11 -O2 -pthread",
        "cc -xc -std=gnu17 -O2 -D_GNU_SOURCE -D_FORTIFY_SOURCE=2",
        "c++ -xc++ -std=c++98",
        "c++ -xc++ -std=c++20 -O2 -Wold-style-cast",
    ],
)
def test_every_dialect_sends_the_documented_bytes(compiler, listener, tmp_path):
    crasher = build(CRASHER, tmp_path / "crasher", compiler)

    before = time.monotonic_ns()
    assert subprocess.run([crasher], cwd=tmp_path).returncode == -signal.SIGSEGV

    for kind, text in ((b"mark", b"about to crash"), (b"trigger", b"caught SIGSEGV")):
        fields = next_bytes(listener).split(b"\0")
        assert before < int(fields.pop(2)) < time.monotonic_ns()
        assert fields == [b"FR1", kind, b"crasher", text, b""]


def test_the_header_calls_only_what_is_safe_in_a_signal_handler(tmp_path):
    source = (
        "#include <flightrec.h>\nvoid f(const char *s) { flightrec_mark(s); flightrec_trigger(s); }"
    )
    compiled = build(source, tmp_path / "f.o", "cc -xc -c -fno-builtin -fno-stack-protector")

    needed = subprocess.check_output(["nm", "-uj", compiled], text=True).split()

    assert set(needed) - {"_GLOBAL_OFFSET_TABLE_"} == set(SAFE)


def test_a_privileged_program_ignores_the_variable(socket_path):
    source = (
        "#include <flightrec.h>\n#include <stdio.h>\nint main(void) { puts(flightrec_path_()); }"
    )
    program = build(source, socket_path.with_name("path"))
    # A real group that is not the effective one is what running a setgid program gives.
    setgid = [*SUDO, "env", f"FLIGHTREC_SOCKET={socket_path}", "setpriv", "--keep-groups"]

    assert subprocess.check_output([*setgid, program], text=True) == f"{socket_path}\n"
    secure = subprocess.check_output([*setgid, f"--rgid={COMPOSITOR}", program], text=True)
    assert secure == f"{client.DEFAULT_SOCKET}\n"


def test_no_daemon_or_an_impossible_path_is_harmless(mark, socket_path, monkeypatch):
    mark("unheard")
    monkeypatch.setenv("FLIGHTREC_SOCKET", f"{socket_path}{'x' * 500}")
    mark("unheard")


def test_a_full_queue_does_not_block(mark, listener):
    mark("queued", count=50)

    assert fr1.parse(next_bytes(listener)).text == "queued"


def test_a_daemon_that_hangs_up_raises_no_signal(listener, tmp_path):
    hang_up_first = """
        #include <sys/socket.h>
        #define sendmsg(fd, message, flags) (shutdown(fd, SHUT_WR), sendmsg(fd, message, flags))
    """
    program = build(hang_up_first + MARKER, tmp_path / "marker")

    assert subprocess.run([program, "1"], stdin=subprocess.DEVNULL).returncode == 0
    assert next_bytes(listener) == b""


def test_odd_texts(mark, listener):
    def heard(text):
        mark(text)
        return fr1.parse(next_bytes(listener)).text

    assert heard(None) == ""
    assert heard("two\nlines") == "two\nlines"
    assert heard("x" * 100_000) == "x" * 1024
    assert set(heard("€" * 2000)) == {"€"}
    assert heard("a\udcff") in ("a\\xff", "a\\udcff")


@pytest.mark.parametrize("sent", [0, 1, 10**19])
def test_an_implausible_time_becomes_that_of_arrival(sent, monkeypatch):
    monkeypatch.setattr(time, "monotonic_ns", lambda: 10**12)

    assert fr1.parse(b"FR1\0mark\0%d\0name\0text\0" % sent).time == 10**12


def test_a_crash_is_stored_though_the_process_is_gone(daemon, flightrec, socket_path):
    crasher = build(CRASHER, socket_path.with_name("crasher"))
    with stopped(daemon):
        before = time.monotonic()
        command = as_user(COMPOSITOR, socket_path, "sh", "-c", 'echo $$; exec "$0"', crasher)
        pid = int(subprocess.run(command, stdout=subprocess.PIPE, cwd="/").stdout)
        after = time.monotonic()

    (incident,) = until(lambda: flightrec.json("list")["incidents"])

    assert (incident["kind"], incident["process"], incident["pid"]) == ("requested", "crasher", pid)
    (manifest,) = daemon.state_dir.glob("incidents/*/manifest.json")
    assert json.loads(manifest.read_text())["uid"] == COMPOSITOR
    report = flightrec.json("show")
    (note,), (trigger,) = entries(report, "mark"), entries(report, "trigger")
    assert (note["text"], trigger["text"]) == ("about to crash", "caught SIGSEGV")
    assert before < note["time"] <= trigger["time"] < after


def test_marks_beyond_the_limit_are_owned_up_to_and_cost_no_trigger(daemon, flightrec, socket_path):
    marker = build(MARKER, socket_path.with_name("marker"))
    crasher = build(CRASHER, socket_path.with_name("crasher"))
    with stopped(daemon):
        script = f"{marker} 200 chatter < /dev/null; exec {crasher}"
        subprocess.run(as_user(COMPOSITOR, socket_path, "sh", "-c", script), cwd="/")

    until(lambda: flightrec.json("list")["incidents"])

    report = flightrec.json("show")
    assert 50 <= len(texts(report, "mark")) < 200
    assert texts(report, "trigger") == ["caught SIGSEGV"]
    assert sum("too many marks" in text for text in texts(report, "flightrec")) == 1


def test_a_message_may_arrive_in_pieces_and_gets_no_answer(daemon, flightrec, socket_path):
    client.status()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(socket_path))
        for piece in (b"FR", b"1\0mark\0" + b"0\0\0one\n", b"two\0"):
            connection.sendall(piece)
            client.status()
        assert connection.recv(1) == b""
    client.trigger_nowait("from\0Python")

    until(lambda: flightrec.json("list")["incidents"])

    report = flightrec.json("show")
    assert (texts(report, "mark"), texts(report, "trigger")) == (["one\ntwo"], ["from\\x00Python"])


def test_trigger_wait_returns_with_the_incident_complete(daemon, flightrec):
    incident_id = flightrec("trigger", "--wait", "it froze").stdout.strip()

    manifest = daemon.state_dir / "incidents" / incident_id / "manifest.json"
    assert json.loads(manifest.read_text())["complete"]
