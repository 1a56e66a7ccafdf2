"""Copies the probes' tables while they change. Mapped, they count as the process's memory."""

import io
import mmap
import time
from collections.abc import Collection, Iterator
from ctypes import sizeof
from itertools import compress, count
from typing import BinaryIO, Self

from ..ebpf import tables
from ..ebpf.tables import Tables
from ..model.snapshot import ActivityIndex
from . import stored
from .model import Activity

_JOB, _FRAME, _BUFFER = sizeof(tables.Job), sizeof(tables.Frame), sizeof(tables.Buffer)
_NUMBER_BYTES = 8


class LiveTables:
    def __init__(self, fd: int, *, writable: bool = False) -> None:
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        self._memory = mmap.mmap(fd, sizeof(Tables), access=access)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._memory.close()

    def copy(self, out: BinaryIO, after: ActivityIndex | None) -> ActivityIndex:
        """Writes the records that stored.py reads, and returns their index."""

        def written(records: Iterator[bytes]) -> tuple[int, int]:
            start = out.tell()
            out.writelines(records)
            return start, out.tell()

        # In this order a job that ends meanwhile is copied twice, and never missed.
        open_jobs = written(self._open_jobs())
        header = self._header()
        jobs = range(after["jobs_ended"] if after else 0, header.jobs_ended)
        flips = range(after["flips"] if after else 0, header.flips)
        return {
            "format": "activity-1",
            "since": header.since,
            "jobs_ended": header.jobs_ended,
            "flips": header.flips,
            "dropped": {"jobs": header.jobs_dropped, "buffers": header.buffers_dropped},
            "open_jobs": open_jobs,
            "ended_jobs": written(self._ring("ended_jobs", _JOB, jobs)),
            "frames": written(self._ring("frames", _FRAME, flips)),
            "buffers": written(self._buffers()),
            "time": time.monotonic_ns(),
        }

    def buffer_slots(self) -> Iterator[int]:
        return self._taken("buffer_objects")

    def abandon_jobs(self, now: int, unless_on: Collection[str]) -> None:
        for slot in self._taken("job_fences"):
            job = tables.Job.from_buffer(self._memory, Tables.open_jobs.offset + slot * _JOB)
            if not job.retired and stored.text(job.device) not in unless_on:
                job.retired = now
            del job

    def _header(self) -> tables.Header:
        return tables.Header.from_buffer_copy(self._memory)

    def _taken(self, keys: str) -> Iterator[int]:
        field = getattr(Tables, keys)
        words = memoryview(self._memory[field.offset : field.offset + field.size]).cast("Q")
        return compress(count(), words)

    def _record(self, table: str, size: int, slot: int) -> bytes:
        start = getattr(Tables, table).offset + slot * size
        return self._memory[start : start + size]

    def _open_jobs(self) -> Iterator[bytes]:
        records = (self._record("open_jobs", _JOB, slot) for slot in self._taken("job_fences"))
        return (record for record in records if any(record[:_NUMBER_BYTES]))

    def _buffers(self) -> Iterator[bytes]:
        for slot in self.buffer_slots():
            record = self._record("buffers", _BUFFER, slot)
            if any(record[:_NUMBER_BYTES]):
                yield self._record("buffer_objects", 8, slot) + record

    def _ring(self, table: str, size: int, positions: range) -> Iterator[bytes]:
        field = getattr(Tables, table)
        slots = field.size // size
        copy = self._memory[field.offset : field.offset + field.size]
        header = self._header()
        # A writer may have lapped the oldest while they were copied.
        oldest = (header.jobs_ended if table == "ended_jobs" else header.flips) - slots
        for position in range(max(positions.start, oldest), positions.stop):
            start = position % slots * size
            record = copy[start : start + size]
            if int.from_bytes(record[:_NUMBER_BYTES], "little") == position + 1:
                yield record


class Live:
    """Reads the tables again and again, for `flightrec top`."""

    def __init__(self, fd: int) -> None:
        self._tables = LiveTables(fd)
        self._index: ActivityIndex | None = None
        self._given: set[tuple[object, ...]] = set()

    def read(self) -> Activity:
        """Gives the unfinished jobs and live buffers, and the new frames and finished jobs."""
        copy = io.BytesIO()
        self._index = self._tables.copy(copy, self._index)
        activity = stored.read([(copy.getbuffer(), self._index)])
        # A job that has completed stays among the open ones until it is retired.
        earlier, self._given = self._given, {job.key for job in activity.jobs if job.ended}
        activity.jobs = [job for job in activity.jobs if job.key not in earlier]
        return activity
