"""`make demo`: Weston draws in a virtual machine, the GPU hangs, and flightrec reports it."""

import sys
from contextlib import closing
from pathlib import Path

from .guest import AS_SEATED, Guest

REPORT = Path("build/demo-report.txt")
LINES_AROUND_THE_HANG = 12


def say(step):
    print(f"* {step}", file=sys.stderr, flush=True)


def main():
    say("Booting Debian's Linux 6.12 in QEMU, with drm.debug=0")
    with closing(Guest("6.12")) as guest:
        say("Installing and starting the service")
        guest.install_wheel()
        say("Starting Weston and a client that draws")
        guest.start_weston()
        guest.wait_for_frames(30)
        say("Submitting a job that never ends. A test module reports it in amdgpu's words")
        guest.run("printf blender > /proc/$$/comm; echo hang > /dev/fr_test")
        guest.wait_for_capture()
        say("Running `flightrec dump` as the user at the screen\n")
        report = guest.fetch(f"{AS_SEATED} flightrec dump").decode()

    REPORT.parent.mkdir(exist_ok=True)
    REPORT.write_text(report)
    print(excerpt(report) if sys.stdout.isatty() else report)
    say(f"The whole report is in {REPORT}")


def excerpt(report):
    """All that precedes the timeline, and the moment of the hang."""
    head, heading, timeline = report.partition("== Timeline ==\n")
    lines = timeline.splitlines()
    hang = next(n for n, line in enumerate(lines) if line.endswith("begins <<<"))
    shown = lines[hang - LINES_AROUND_THE_HANG : hang + LINES_AROUND_THE_HANG]
    return "\n".join([head + heading, "[...]", *shown, "[...]\n"])


if __name__ == "__main__":
    main()
