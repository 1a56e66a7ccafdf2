"""Reads a log as `inspect` does."""

from flightrec.inspect.dumps.files import BLOCK_BYTES
from flightrec.inspect.logs.incidents import incidents_in
from flightrec.inspect.logs.reader import LogReader


def read(log, size=BLOCK_BYTES):
    data = log if isinstance(log, bytes) else log.encode()
    reader = LogReader((data[at : at + size] for at in range(0, len(data), size)), "the log")
    found = [finding.to_json() for finding in incidents_in(reader.sightings())]
    reader.check()
    return found


def summary(log, *keys):
    keys = keys or ("signature", "device", "process", "pid", "count", "outcome", "signal")
    return [tuple(incident[key] for key in keys) for incident in read(log)]


def journal(lines, tag="kernel", apart=0, start=0):
    """Prints the lines as journalctl does, so many seconds apart."""
    times = (divmod(start + n * apart, 60) for n in range(len(lines)))
    return "".join(
        f"Mar 03 09:{minute:02}:{second:02} box {tag}: {line}\n"
        for (minute, second), line in zip(times, lines, strict=True)
    )
