"""Measures the default report after five minutes of Weston and a hang, against all of it."""

from contextlib import closing

from tests.helpers.vm.guest import Guest

SECONDS = 300
MOST_BYTES = 300_000


def described(report):
    line = report[: report.index(b"] incident ")].count(b"\n") + 1
    lines = report.count(b"\n")
    return f"{len(report) / 1000:,.0f} kB, incident at line {line:,} of {lines:,}"


def run(figures):
    figures.heading("`dump` after five minutes of Weston and a hang (Linux 6.12)")
    with closing(Guest("6.12", log_size="256K")) as guest:
        guest.install_wheel()
        guest.start_weston()
        guest.wait_for_frames(1)
        guest.run(f"sleep {SECONDS}", seconds=2 * SECONDS)
        guest.kernel_does("hang")
        guest.wait_for_capture()
        guest.run("systemctl stop animation")
        folded, whole = (guest.fetch(f"flightrec dump {flag}") for flag in ("", "--all"))
    figures.show("with --all", described(whole))
    figures.show("by default", described(folded), "300 kB", len(folded) <= MOST_BYTES)
    figures.show("as a share of that", f"{len(folded) / len(whole):.3f}")
