"""`flightrec top`, from constructed readings to the text on a terminal."""

import asyncio
import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import termios
import threading
from contextlib import contextmanager, suppress

import pytest

from flightrec.activity.model import DRIVER, Activity, Buffer, Frame, Job, Owner
from flightrec.activity.pmu import EngineLoad
from flightrec.linux import processes
from flightrec.model.system import System
from flightrec.redact import Redactor, unredacted
from flightrec.top import charts, figures, history, layout, terminal
from flightrec.top.app import Board, Top
from flightrec.top.sample import Batch, Flip, Load, Memory, Sample, decode, encode
from flightrec.top.sampler import Sampler
from flightrec.top.selection import Selection
from flightrec.top.terminal import Terminal

from ..conftest import FLIGHTREC

MS, SECOND, MIB = 10**6, 10**9, 2**20
NOW = 100 * SECOND
WESTON, GAME, FOOT = Owner(300, "weston"), Owner(410, "game"), Owner(520, "foot")
HOSTILE = Owner(666, "[/b]\x1b]0;x\a\n\t")


def second_to(time=NOW, client=GAME):
    """Frames of 10 ms but for one of 30, and a client whose jobs take 1 to 100 ms."""
    flips = [Flip("card0 crtc 0", time - n * 10 * MS, 4 * MS, 10 * MS, 0, True) for n in range(97)]
    flips.append(Flip("card0 crtc 0", time - 970 * MS, 24 * MS, 30 * MS, 2, True))
    ends = [(n, time - n * MS) for n in range(1, 101)]
    return Sample(
        since=time - SECOND,
        time=time,
        flips=flips[::-1],
        finished=[Batch(client, "gfx", end - n * MS, end - MS, end) for n, end in ends],
        unfinished=[Batch(FOOT, "gfx", time - 2500 * MS, None, None)],
        loads=[Load(None, "rcs0", 0.8), Load(client, "gfx", 0.5), Load(FOOT, "gfx", 0.25)],
        memory=[
            Memory(None, 1, 4096, {}),
            Memory(client, 3, 12 * MIB, {"vram": 20 * MIB}),
            Memory(FOOT, 2, MIB, {}),
        ],
        notes=["i915 does not say when a job starts"],
        dropped={"jobs": 1200},
    )


def job(owner, queued, completed=None, **more):
    return Job("0000:03:00.0", "gfx", "drm_sched", 1, 1, owner, queued, completed=completed, **more)


def test_the_first_sample_has_the_last_minute_and_every_unfinished_job():
    old, recent = NOW - 61 * SECOND, NOW - 59 * SECOND
    activity = Activity(
        NOW,
        jobs=[job(GAME, old), job(FOOT, old, old + MS), job(WESTON, old, recent, error=62)],
        frames=[Frame(0, 1, WESTON, time - MS, time) for time in (old, recent)],
        dropped={"jobs": 3, "buffers": 0},
    )

    sample = decode(encode(Sampler(unredacted).sample(activity, [], [], ["a", "a"])))

    assert sample.flips == [Flip("card0 crtc 1", recent, MS, None, 0, False)]
    assert sample.finished == [Batch(WESTON, "gfx on 0000:03:00.0", old, None, recent, True)]
    assert [batch.owner for batch in sample.unfinished] == [GAME]
    assert (sample.loads, sample.notes, sample.dropped) == (None, ["a"], {"jobs": 3})


def test_a_frame_is_measured_from_the_last_one_of_the_sample_before():
    sampler = Sampler(unredacted)
    sampler.sample(Activity(NOW, frames=[Frame(0, 0, WESTON, NOW - 9 * MS, NOW, 7)]), [], [], [])
    late = Frame(0, 0, WESTON, NOW + 40 * MS, NOW + 50 * MS, 10)
    engines = [EngineLoad("i915", "rcs0", 0.5)]

    sample = sampler.sample(Activity(NOW + SECOND, frames=[late]), [], engines, [])

    assert sample.since == NOW
    assert sample.flips == [Flip("card0 crtc 0", NOW + 50 * MS, 10 * MS, 50 * MS, 2, True)]
    assert sample.loads == [Load(None, "rcs0 on i915", 0.5)]


def test_memory_is_summed_by_creator_and_names_are_redacted():
    tool = Owner(7, "marguerite", born=5)
    creators = (tool, tool, None, DRIVER)
    activity = Activity(
        NOW, [job(tool, NOW)], buffers=[Buffer(0, MIB, creator, 1) for creator in creators]
    )
    regions = {"vram": {"total": 9, "resident": 5}, "gtt": {"total": 2}, "cpu": {"total": 0}}
    clients = [{"process": "marguerite", "pid": 7, "memory": regions}] * 2
    redact = Redactor([System(host_name="marguerite")])

    sample = Sampler(redact).sample(activity, clients, [], ["marguerite is blocked"])

    assert b"marguerite" not in encode(sample)
    assert sample.memory == [
        Memory(Owner(7, redact("marguerite")), 2, 2 * MIB, {"vram": 10, "gtt": 4}),
        Memory(None, 1, MIB, {}),
        Memory(DRIVER, 1, MIB, {}),
    ]


def test_the_sampler_speaks_at_once_and_ends_quietly_with_its_reader():
    arguments = {"tables": None, "interval": 3600, "redact": True, "notes": ["no probes"]}
    command = [sys.executable, "-m", "flightrec.top.sampler", json.dumps(arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as sampler:
        try:
            assert "no probes" in decode(sampler.stdout.readline()).notes
            sampler.stdout.close()
            assert (sampler.wait(60), sampler.stderr.read()) == (0, b"")
        finally:
            sampler.kill()


def test_missed_vblanks_are_approximate_without_a_counter():
    sample = second_to()
    sample.flips[5] = sample.flips[5]._replace(is_counted=False)

    assert figures.screens(sample)[0].missed == "about 2 missed vblanks"


def test_history_is_bounded_in_time_and_in_number(monkeypatch):
    kept = second_to()
    for second in range(1, 90):
        kept = history.extended(kept, second_to(NOW + second * SECOND))
    assert (len(kept.flips), len(kept.finished), len(kept.unfinished)) == (60 * 98, 6000, 1)

    monkeypatch.setattr(history, "MOST_KEPT", 150)
    kept = history.extended(kept, second_to(NOW + 90 * SECOND))
    assert (len(kept.flips), len(kept.finished)) == (150, 150)


def test_a_lane_tells_waiting_from_running_and_grows_what_is_unfinished():
    axis, start = charts.Axis(NOW - 1, 20 * MS, 20), NOW - 20 * MS

    def lane(*stages, has_failed=False):
        times = [None if ms is None else start + int(ms * MS) for ms in stages]
        return charts.lane([Batch(GAME, "gfx", *times, has_failed)], axis, "").plain

    assert lane(2, 5, 8.25) == "  ───▇▇▇▂           "
    assert lane(-50, 15, None) == "───────────────▇▇▇▇▇"
    assert lane(17, None, None) == "                 ───"
    assert lane(1, None, 3.5) == " ▒▒▒                "
    assert lane(0, 1, 3.5, has_failed=True) == "─▇▇x                "
    assert lane(-9, -8, -7, has_failed=True) == " " * 20


def test_the_graph_keeps_the_longest_frame_of_a_column():
    ends_and_lengths = [(50, None), (150, 10), (160, 10), (250, 30), (260, 10), (390, 80)]
    flips = [Flip("", end * MS, None, ms and ms * MS, 0, True) for end, ms in ends_and_lengths]

    rows = charts.frame_graph(flips, charts.Axis(499 * MS, 500 * MS, 5), 40 * MS, 2)

    assert [row.plain for row in rows] == ["  ▄▲ ", "·▄██ "]


@pytest.mark.parametrize(
    ("selection", "pids"),
    [
        (Selection(only=("game",)), {410}),
        (Selection(only=("520", "ga*")), {410, 520}),
        (Selection(only=("gam", "41")), set()),
        (Selection(excluded=("game",)), {520, None}),
        (Selection(only=("*",), excluded=("410",)), {520}),
        (Selection(hidden_terminal=Terminal(520, "foot")), {410, None}),
    ],
)
def test_a_selection_leaves_the_screen_and_the_pmu_alone(selection, pids):
    whole = second_to()

    sample = selection.apply(whole)

    assert {memory.owner and memory.owner.pid for memory in sample.memory} == pids
    assert {batch.owner.pid for batch in sample.finished + sample.unfinished} == pids - {None}
    assert {load.owner and load.owner.pid for load in sample.loads} == pids | {None}
    assert sample.flips == whole.flips


def test_a_name_matches_as_the_kernel_cuts_it():
    assert Selection(only=("weston-simple-egl",)).shows(Owner(9, "weston-simple-e"))


PTS0, PTS1, TTY1 = os.makedev(136, 0), os.makedev(136, 1), os.makedev(4, 1)


@pytest.mark.parametrize(
    ("ancestors", "found"),
    [
        ([("bash", PTS0), ("weston-terminal", TTY1), ("weston", TTY1)], "weston-terminal"),
        ([("a) S 1 (b", PTS0), ("foot", 0), ("sway", 0)], "foot"),
        ([("sudo", PTS1), ("sudo", PTS0), ("bash", PTS0), ("foot", 0)], "foot"),
        ([("sh", 0), ("su", PTS0), ("bash", PTS0), ("foot", 0)], "foot"),
        ([("bash", PTS1), ("xterm", PTS0), ("bash", PTS0), ("foot", 0)], "xterm"),
        ([("bash", PTS0), ("tmux: server", 0), ("foot", 0)], "from under tmux."),
        ([("bash", PTS0), ("sshd-session", 0), ("sshd", 0)], "from under sshd-session."),
        ([("bash", TTY1), ("login", TTY1), ("foot", 0)], "no terminal emulator"),
        ([("bash", PTS0), ("weston", TTY1)], "no terminal emulator"),
    ],
)
def test_the_terminal_is_found_among_the_ancestors(tmp_path, monkeypatch, ancestors, found):
    monkeypatch.setattr(processes, "PROC", tmp_path)
    lineage = [("flightrec", ancestors[0][1]), *ancestors]
    for pid, (name, tty) in enumerate(lineage, 100):
        (tmp_path / f"{pid}/fd").mkdir(parents=True)
        (tmp_path / f"{pid}/stat").write_text(f"{pid} ({name}) S {pid + 1} 1 1 {tty}{' 0' * 20}\n")
        (tmp_path / f"{pid}/fd/5").symlink_to("/dev/null" if name == "weston" else "/dev/ptmx")
    names = [name for name, _ in lineage]

    result = terminal.find(100)

    if found in names:
        assert result == Terminal(100 + names.index(found), found)
    else:
        assert result.pid is None
        assert found in Selection(hidden_terminal=result).apply(second_to()).notes[0]


@contextmanager
def serving(path, data, last_line=None):
    """Sends `data` in chunks that ignore its lines. Hangs up once told to, or after `last_line`."""
    hang_up, requests = threading.Event(), []

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            requests.append(json.loads(connection.recv(4096)))
            for start in range(0, len(data), 1000):
                chunk = data[start : start + 1000]
                connection.sendall(b'{"bytes": %d}\n%s' % (len(chunk), chunk))
            if last_line:
                connection.sendall(json.dumps(last_line).encode() + b"\n")
            else:
                hang_up.wait()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        listener.settimeout(60)
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield requests, hang_up
        finally:
            hang_up.set()
            thread.join()


def test_plain_samples_give_the_figures_without_textual(flightrec, socket_path):
    data = encode(second_to()) + encode(second_to(NOW + SECOND, HOSTILE))
    with serving(socket_path, data) as (requests, _):
        result = flightrec("top", "-n", "2", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})

    first, second, _ = result.stdout.split("\n\n")
    assert requests == [{"command": "top", "interval": 1.0, "no_redact": False}]
    assert first.splitlines() == [
        "Sample     the 1 s up to 100.000 s after boot",
        "Frames     card0 crtc 0: 98.0 fps, 2 missed vblanks",
        "             frame time      p50 10.0  p90 10.0  p99 30.0  max 30.0 ms",
        "             commit to flip  p50 4.0  p90 4.0  p99 24.0  max 24.0 ms",
        "Jobs       gfx: 1 unfinished, oldest 2.5 s (foot, pid 520)",
        "             game, pid 410: 100 jobs, latency p50 50.0  p90 90.0  p99 99.0  max 100 ms",
        "             foot, pid 520: 1 job",
        "Load       rcs0: 80% by the PMU",
        "           gfx: 75% by fdinfo",
        "             game, pid 410: 50%",
        "             foot, pid 520: 25%",
        "Memory     game, pid 410: 12 MiB in 3 buffers; by fdinfo 20 MiB of vram",
        "           foot, pid 520: 1 MiB in 2 buffers",
        "           unknown (older than the recording): 4 KiB in 1 buffer",
        "Note       dropped for lack of room: 1,200 jobs",
        "           i915 does not say when a job starts",
    ]
    assert r"[/b]\x1b]0;x\x07\n\t, pid 666: 100 jobs" in second
    assert "Note" not in second
    assert result.returncode == 0
    assert "flightrec.top.plain" in result.stderr
    assert "textual" not in result.stderr


def test_the_flags_reach_the_daemon_and_the_selection(flightrec, socket_path):
    with serving(socket_path, encode(second_to())) as (requests, _):
        result = flightrec("top", "-n1", "-d2", "--no-redact", "-pgame", "-p520", "--exclude=foot")

    assert requests == [{"command": "top", "interval": 2.0, "no_redact": True}]
    assert "only game, 520; without foot" in result.stdout
    assert "pid 410" in result.stdout
    assert "pid 520" not in result.stdout


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("-d0.05", "from 0.1 to 60"),
        ("-d61", "from 0.1 to 60"),
        ("-dnan", "from 0.1 to 60"),
        ("-n0", "1 or more"),
        ("-n1", "the daemon is not running"),
    ],
)
def test_bad_flags_and_no_daemon(flightrec, flag, complaint):
    result = flightrec("top", flag)

    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("data", "last_line", "cause"),
    [
        (b"", {"error": {"cause": "not for you", "remedy": "Use sudo."}}, "not for you"),
        (encode(second_to()), {"result": {}}, "the daemon stopped sampling"),
        (b'{"version": 2}\n', None, "the daemon's samples are not in the form"),
    ],
    ids=["refusal", "end", "another version"],
)
def test_a_feed_that_ends_is_an_error(flightrec, socket_path, data, last_line, cause):
    with serving(socket_path, data, last_line):
        result = flightrec("top")

    assert result.returncode == 1
    assert result.stderr.startswith(f"flightrec: {cause}")


@pytest.mark.parametrize("ending", ["q", "kill", "hang-up"])
def test_a_terminal_is_restored_and_takes_no_orders_from_a_name(socket_path, ending):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, 120))
    modes, output = termios.tcgetattr(slave), bytearray()

    def read_until(text):
        while text not in output:
            assert select.select([master], [], [], 60)[0], output
            output.extend(os.read(master, 65536))

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    # pytest passes the size of its own terminal on to its workers.
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "24"}
    with (
        open(master),
        open(slave),
        serving(socket_path, encode(second_to(client=HOSTILE))) as (_, hang_up),
        subprocess.Popen([*FLIGHTREC, "top"], env=environment, **streams) as top,
    ):
        try:
            read_until(rb"[/b]\x1b]0;x\x07")
            assert termios.tcgetattr(slave) != modes
            if ending == "q":
                # Typed ahead, as on a slow machine.
                os.write(master, b"/quake\r")
                read_until(b"only quake")
                os.write(master, b"q")
            elif ending == "kill":
                top.send_signal(signal.SIGTERM)
            else:
                hang_up.set()
                read_until(b"flightrec: the daemon hung up")
            read_until(b"\x1b[?1049l")
            assert top.wait(60) == (ending == "hang-up")
        finally:
            top.kill()
        assert termios.tcgetattr(slave) == modes
    assert b"\x1b]0;x" not in output


class ListedFeed(list):
    def is_ready(self):
        return bool(self)

    def next(self):
        return self.pop(0)


def test_the_keys(monkeypatch):
    monkeypatch.setattr(terminal, "find", lambda _: Terminal(FOOT.pid, FOOT.name))
    feed = ListedFeed([second_to()])
    app = Top(feed, Selection(), count=3)

    async def drive():
        async with app.run_test(size=(80, 24)) as pilot:

            async def after(*keys):
                await pilot.press(*keys)
                await pilot.pause()
                board = app.query_one(Board)
                return "\n".join(board.render_line(y).text for y in range(board.size.height))

            screen = await after()
            for part in ("98.0 fps", "p99 30.0", "foot 520", "game 410", "12 MiB", "1,200 jobs"):
                assert part in screen
            assert "-200 ms" in screen
            assert "-100 ms" in await after("plus")
            assert "-60 s" in await after(*["minus"] * 20)
            assert "foot 520" not in await after("t")
            assert "foot 520" in await after("t")
            # Its letters are keys too, and must only be typed.
            screen = await after("slash", *"foot,q/p", "enter")
            assert "only foot, q/p" in screen
            assert "game" not in screen
            assert "game" not in await after("slash", "backspace", "escape")
            assert "game" in await after("slash", "backspace", "enter")
            assert "Frames" not in await after("n")

            assert "PAUSED" in await after("n", "space")
            feed.append(second_to(NOW + SECOND, WESTON))
            feed.on_arrival()
            assert "weston" not in await after()
            assert "weston" in await after("p")

            await pilot.resize_terminal(3, 2)
            await pilot.resize_terminal(130, 40)
            assert (await after()).splitlines()[39].startswith("q quit")

            assert app.return_code is None
            feed.append(second_to(NOW + 2 * SECOND))
            feed.on_arrival()
            await pilot.pause()
            assert app.return_code == 0

    asyncio.run(drive())


def test_the_panels_fit_any_window_and_empty_ones_take_a_line():
    full, empty = second_to(), Sample(0, NOW, [], [], [], [], [], [], {})
    for width in (0, 1, 9, 24, 40, 76, 100, 400):
        for height in (0, 1, 2, 5, 9, 23, 70):
            assert len(layout.lines(full, layout.ZOOMS[0], width, height)) <= height

    assert [line.plain.rstrip("─ ") for line in layout.lines(empty, layout.ZOOMS[0], 80, 23)] == [
        "Frames none in the last 1 s",
        "Jobs none in the last 1 s",
        "Load none in fdinfo, and no PMU",
        "Memory no buffers",
    ]
