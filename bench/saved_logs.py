"""Times `flightrec inspect` on a log that it must stream, beside grep."""

import tempfile

from .timing import FLIGHTREC, seconds_and_peak

DEBUG_LINE = "[%12.6f] i915 0000:00:02.0: [drm:intel_dp_aux_xfer [i915]] AUX A: %#x timeout retry\n"
HANG_LINE = "[%12.6f] i915 0000:00:02.0: [drm] GPU HANG: ecode 12:1:%08x, in vlc [6001]\n"
# It is no debug message and has a word of the rules, so it is tried against them.
NOISY_LINE = "[%12.6f] nouveau 0000:01:00.0: i2c: aux 0008: timeout %08x\n"
GREP = ["grep", "-ciE", "hang|fault|reset"]


def stream(command, block, repeats):
    with tempfile.TemporaryFile() as output:
        return seconds_and_peak(
            command, lambda pipe: pipe.writelines([block] * repeats), stdout=output
        )


def run(figures):
    figures.heading("Inspecting a drm.debug log with a hang in each megabyte, on the host")
    lines = [DEBUG_LINE % (n / 1000, n) for n in range(11_000)] + [HANG_LINE % (11, 0)]
    block = "".join(lines).encode()
    repeats = 10**9 // len(block)
    inspect = [FLIGHTREC, "inspect", "-"]
    grep, _ = stream(GREP, block, repeats)
    _, small_peak = stream(inspect, block, repeats // 100)
    seconds, peak = stream(inspect, block, repeats)
    figures.show("grep -ciE for three words, 1 GB", f"{grep:.1f} s")
    value = f"{seconds:.1f} s ({seconds / grep:.1f} times that)"
    figures.show("flightrec inspect, 1 GB", value, "10", seconds <= 10 * grep)
    value = f"{peak:.0f} MB ({peak / small_peak:.2f} times that for 10 MB)"
    figures.show("its peak memory", value, "constant", peak < 1.5 * small_peak)

    lines[:-1:10] = [NOISY_LINE % (n / 1000, n) for n in range(0, 11_000, 10)]
    block = "".join(lines).encode()
    grep, seconds = (stream(command, block, repeats // 10)[0] for command in (GREP, inspect))
    figures.show("100 MB, a tenth of it driver errors", f"{seconds / grep:.0f} times grep's time")
