"""Times client commands on the host, against a real daemon."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conftest import is_listening
from tests.helpers.vm.machine import wait_for

from .timing import FLIGHTREC, measure

RUNS = 21


def milliseconds(command, environment):
    def action(timed):
        with timed:
            result = subprocess.run(command, env=environment, capture_output=True)
        assert not result.stderr, result.stderr

    return 1000 * statistics.median(*measure(RUNS, action))


def run(figures):
    figures.heading(f"Client commands on the host, start to exit (median of {RUNS})")
    with tempfile.TemporaryDirectory() as scratch:
        socket, configuration = Path(scratch, "socket"), Path(scratch, "toml")
        configuration.write_text(
            f'state_dir = "{scratch}"\nrelease_dumps = false\nbackend = "ebpf"\n'
        )
        environment = os.environ | {"FLIGHTREC_SOCKET": str(socket)}
        command = [FLIGHTREC, "daemon", "--config", configuration]
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as daemon:
            try:
                wait_for(lambda: is_listening(socket), "the daemon")
                python = milliseconds([sys.executable, "-c", "pass"], environment)
                figures.show("python -c pass", f"{python:.0f} ms")
                for words in ("status", "mark x", "mask", "dump --help"):
                    taken = milliseconds([FLIGHTREC, *words.split()], environment)
                    value = f"{taken:.0f} ms ({taken / python:.1f} times that)"
                    figures.show(f"flightrec {words}", value, "100 ms", taken < 100)
            finally:
                daemon.terminate()
