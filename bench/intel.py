"""Times `flightrec intel log` beside Mesa's batch dump, and `show` on a log it must stream."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from tests.helpers.intel.rig import Rig

from .timing import FLIGHTREC, measure, seconds_and_peak

GENERATION = 90
# Enough that starting Python and Mesa decides nothing.
REPLAYS = 20
RUNS = 3
METHODS = {"flush": [], "scan": ["--method", "scan"]}


def least_seconds(command, environment, directory):
    def action(timed):
        with (directory / "output").open("wb") as output, timed:
            subprocess.run(command, env=environment, stdout=output, stderr=output, check=True)

    return min(*measure(RUNS, action))


def show(log, environment, *options):
    command = [FLIGHTREC, "intel", "show", "-", *options]
    with log.open("rb") as file:
        feed = partial(shutil.copyfileobj, file)
        return seconds_and_peak(command, feed, env=environment, stdout=subprocess.DEVNULL)


def count_commands(log, environment):
    command = [FLIGHTREC, "intel", "show", log, "--format=json", "--state=none"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        return sum(line.startswith(b'{"address"') for line in process.stdout)


def run(figures):
    figures.heading(f"Logging {REPLAYS} replays of glmark2, with real Mesa on a fake gen 9")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        rig = Rig(directory)
        environment = rig.environment(GENERATION)
        *player, trace = rig.glmark2_replay()
        replay = player + [trace] * REPLAYS

        def logged(log, options, command):
            return [FLIGHTREC, "intel", "log", "-o", directory / log, *options, "--", *command]

        # This also builds the preload.
        least_seconds(
            logged("small", [], player + [trace] * (REPLAYS // 10)), environment, directory
        )
        plain = least_seconds(replay, environment, directory)
        bat = least_seconds(replay, environment | {"INTEL_DEBUG": "bat"}, directory) - plain
        figures.show("the replays alone", f"{plain:.2f} s")
        size = (directory / "output").stat().st_size / 1e6
        figures.show("added by INTEL_DEBUG=bat", f"{bat:.2f} s, for {size:.0f} MB")
        for method, options in METHODS.items():
            added = least_seconds(logged(method, options, replay), environment, directory) - plain
            size = (directory / method).stat().st_size / 1e6
            value = f"{added:.2f} s ({added / bat:.2f} times that), for {size:.0f} MB"
            figures.show(f"added by the {method} method", value, "less", added < bat)

        plain_environment = {key: environment[key] for key in ("PATH", "HOME", "XDG_CACHE_HOME")}
        # This also fills the cache of definitions, which would swell the first peak.
        commands = count_commands(directory / "flush", plain_environment)
        for form in "text", "json":
            options = plain_environment, f"--format={form}"
            _, small_peak = show(directory / "small", *options)
            seconds, peak = show(directory / "flush", *options)
            figures.show(
                f"show as {form}, {commands:,} commands", f"{commands / seconds:,.0f} a second"
            )
            value = f"{peak:.0f} MB ({peak / small_peak:.2f} times that for a tenth)"
            figures.show("its peak memory", value, "constant", peak < 1.5 * small_peak)
