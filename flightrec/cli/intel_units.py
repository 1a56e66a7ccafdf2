"""Sample how busy each unit of an Intel GPU is. This has not yet run on hardware."""

import argparse
import os
import signal
import sys
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from ..errors import FlightrecError, explaining
from ..text import printable
from ..units import SECOND, parse_seconds
from .support import reading

if TYPE_CHECKING:
    from ..intel.units.device import Device
    from ..intel.units.registers import Plan
    from ..intel.units.sampler import Sample, Schedule
    from ..report.perfetto.units import UnitsTrace

_HIGHEST_RATE = 100_000
# A window's samples are held in memory.
_LARGEST_WINDOW = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It needs root and gen 8 or later. It only reads, but it keeps the GPU awake while it "
        "samples, which costs power and can change timing."
    )
    add = parser.add_argument
    add("--device", help="a PCI address or a name such as card1; default: the only Intel GPU")
    add("--duration", metavar="TIME", help="stop after this, such as 10s; default: at Ctrl-C")
    add("--rate", metavar="HZ", type=int, default=1000, help="samples a second; default: 1000")
    add("--period", metavar="TIME", default="1s", help="how often to show figures; default: 1s")
    add("--burst", metavar="N", type=int, help="take N samples a period, and let the GPU sleep")
    add("--raw", action="store_true", help="print and trace each sample too")
    add("--json", action="store_true", help="print JSON lines")
    add("--perfetto", metavar="FILE", help="also write a trace, with the daemon's jobs and frames")
    add("--genxml", metavar="PATH", help="a directory of genxml, or a Mesa driver that embeds it")
    add("--sysfs", metavar="DIR", default="/sys", help="where sysfs is, with debugfs below it")


def run(arguments: argparse.Namespace) -> None:
    from pathlib import Path

    from ..intel import definitions
    from ..intel.units import device, registers

    schedule = _schedule(arguments)
    gpu = device.find(Path(arguments.sysfs), arguments.device)
    genxml = Path(arguments.genxml) if arguments.genxml else None
    plan = registers.plan(gpu, definitions.load(gpu.generation, genxml))
    if arguments.perfetto is None:
        _sample(arguments, gpu, plan, schedule)
    else:
        _sample_to_trace(arguments, gpu, plan, schedule)


def _schedule(arguments: argparse.Namespace) -> "Schedule":
    from ..intel.units.sampler import Schedule

    rate, burst, period = arguments.rate, arguments.burst, parse_seconds(arguments.period)
    if not 1 <= rate <= _HIGHEST_RATE:
        raise FlightrecError(f"{rate} is not a usable rate", f"Give 1 to {_HIGHEST_RATE}.")
    if burst is not None and burst < 1:
        raise FlightrecError(f"a burst cannot have {burst} samples", "Give 1 or more.")
    if (needed := burst or 1) > round(rate * period, 6):
        raise FlightrecError(
            f"a period of {period:g} s at {rate} Hz has no room for {needed} samples",
            "Give a longer --period or a higher --rate.",
        )
    if (burst or rate * period) > _LARGEST_WINDOW:
        raise FlightrecError(
            f"a period would have more than the limit of {_LARGEST_WINDOW:,} samples",
            "Give a shorter --period, a lower --rate or a small --burst.",
        )
    duration = None if arguments.duration is None else parse_seconds(arguments.duration)
    return Schedule(
        SECOND // rate,
        round(period * SECOND),
        burst,
        round(duration * SECOND) if duration else None,
    )


def _sample(
    arguments: argparse.Namespace,
    gpu: "Device",
    plan: "Plan",
    schedule: "Schedule",
    trace: "UnitsTrace | None" = None,
) -> None:
    from ..intel.devices import generation_name
    from ..intel.units import printing, sampler

    title = f"{gpu.path.name}, gen {generation_name(gpu.generation)}, {gpu.driver}"
    notes = [printable(note) for note in (f"Busy units of {title}.", *plan.notes)]
    is_screen = sys.stdout.isatty() and not (arguments.json or arguments.raw)
    lines = printing.json_lines if arguments.json else printing.plain_lines

    def report(samples: "list[Sample]") -> None:
        if trace:
            trace.add(samples, arguments.raw)
        if is_screen:
            columns, rows = os.get_terminal_size(sys.stdout.fileno())
            text = printing.screen(plan.registers, samples, notes, (columns or 80, rows or 24))
        else:
            text = "\n".join(lines(plan.registers, samples, arguments.raw))
        print(text, flush=True)

    print(*notes, sep="\n", file=sys.stderr)
    with ExitStack() as restore, suppress(KeyboardInterrupt):
        # These end it as Ctrl-C does, with its trace whole. nohup is respected.
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, signal.default_int_handler)
        sampler.run(gpu, plan, schedule, report)


def _sample_to_trace(
    arguments: argparse.Namespace, gpu: "Device", plan: "Plan", schedule: "Schedule"
) -> None:
    from ..report.perfetto import require_extra

    require_extra()
    from ..report.perfetto.units import UnitsTrace
    from .support.output_file import replacing

    path, remedy = arguments.perfetto, "Give --perfetto a file that you can create."
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise FlightrecError(f"{path} is not a regular file", remedy)
    failure: Exception | None = None
    with explaining(f"cannot write {path}", remedy), replacing(path) as out:
        trace = UnitsTrace(out, gpu.path.name, plan.registers)
        try:
            _sample(arguments, gpu, plan, schedule, trace)
        # What led up to a lost GPU or a closed terminal is worth keeping.
        except (FlightrecError, OSError) as error:
            if trace.is_empty:
                raise
            failure = error
        trace.finish()
        _add_jobs(trace)
    if failure:
        raise failure


def _add_jobs(trace: "UnitsTrace") -> None:
    try:
        report = reading.json_report("dump", argparse.Namespace(state_dir=None), now=True)
    except FlightrecError as error:
        notice = f"The trace has only the counters, and no jobs or frames: {error}"
    else:
        if trace.add_report(report):
            return
        notice = "The daemon recorded no jobs or frames in that time. See `flightrec status`."
    # The terminal may be gone.
    with suppress(OSError):
        print(printable(notice), file=sys.stderr)
