"""Merges the last minute of samples into one."""

from .sample import HISTORY_NS, Sample

# The limit on flips, and on batches. A very busy GPU gets less than a minute.
MOST_KEPT = 32768


def extended(history: Sample, sample: Sample) -> Sample:
    joined = sample._replace(
        since=history.since,
        flips=(history.flips + sample.flips)[-MOST_KEPT:],
        finished=(history.finished + sample.finished)[-MOST_KEPT:],
    )
    return joined.last(HISTORY_NS)
