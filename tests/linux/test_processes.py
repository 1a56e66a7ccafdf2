"""What /proc says of real processes."""

import os
import subprocess
import sys
import time

from flightrec.linux import processes

NAME = b"a) Z (b\n\xff "


def test_a_name_can_hold_anything():
    script = f"open('/proc/self/comm', 'wb', 0).write({NAME!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.readline()
        name, stat = processes.name(child.pid), processes.stat(child.pid)
        parent = processes.status(child.pid, "PPid")
        child.kill()

    assert name == stat.name == "a) Z (b\n\\xff "
    assert stat.parent == int(parent) == os.getpid()
    assert stat.state in "RS"
    assert (processes.name(child.pid), processes.stat(child.pid)) == (None, None)


def test_a_reused_pid_is_not_the_process_that_had_it():
    with open("/proc/self/stat") as stat:
        born = int(stat.read().rpartition(")")[2].split()[19]) % 2**32

    assert processes.is_running(os.getpid(), born)
    assert not processes.is_running(os.getpid(), born - 1)
    assert not processes.is_running(2**31 - 1, 0)


def test_cpu_time_is_that_of_the_process_asked_about():
    before, own, after = (
        time.process_time_ns(),
        processes.cpu_time(os.getpid()),
        time.process_time_ns(),
    )

    assert before <= own <= after
    assert processes.cpu_time(2**22 + 1) is None
