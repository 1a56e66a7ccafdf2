"""Streams a trace through Perfetto's own package. Times are CLOCK_MONOTONIC nanoseconds.

Events may come in any order, because Perfetto sorts them as it loads.
"""

import heapq
import itertools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, BinaryIO, NamedTuple

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import BUILTIN_CLOCK_MONOTONIC, TrackEvent
from perfetto.trace_builder.proto_builder import StreamingTraceProtoBuilder

# Annotations whose value is None are left out.
Annotations = Mapping[str, str | int | None]
_NONE: Annotations = MappingProxyType({})


class Track(NamedTuple):
    """A track enters the trace with its first event. Equal values are the same track."""

    name: str
    parent: "Track | None" = None
    # A track with a unit is a counter's.
    unit: str | None = None
    # A track with a pid is a process's, and has no parent.
    pid: int | None = None
    description: str | None = None


class Slice(NamedTuple):
    name: str
    start: int
    end: int
    annotations: Annotations = _NONE
    # Nested slices, which lie within this one and do not overlap.
    parts: Sequence["Slice"] = ()


class TraceWriter:
    def __init__(self, out: BinaryIO, first_uuid: int = 1) -> None:
        self._builder = StreamingTraceProtoBuilder(out)
        self._new_uuids = itertools.count(first_uuid)
        self._uuids: dict[Track, int] = {}
        # For each track, a heap of when each lane falls free, with its uuid.
        self._lanes: dict[Track, list[tuple[int, int]]] = {}
        # Perfetto would convert to CLOCK_BOOTTIME, and drop all that it could not convert.
        packet = self._packet()
        packet.clock_snapshot.primary_trace_clock = BUILTIN_CLOCK_MONOTONIC
        packet.clock_snapshot.clocks.add(clock_id=BUILTIN_CLOCK_MONOTONIC, timestamp=0)
        self._builder.write_packet(packet)

    def open_on(self, start: int, end: int) -> None:
        """Sets what Perfetto shows first: the time from the start of tracing to its end."""
        for event, time in (("tracing_started", start), ("tracing_disabled", end)):
            packet = self._packet()
            packet.timestamp = max(time, 0)
            packet.timestamp_clock_id = BUILTIN_CLOCK_MONOTONIC
            setattr(packet.service_event, event, True)
            self._builder.write_packet(packet)

    def instant(self, track: Track, time: int, name: str, annotations: Annotations = _NONE) -> None:
        self._named_event(self._uuid(track), TrackEvent.TYPE_INSTANT, time, name, annotations)

    def counter(self, track: Track, time: int, value: float) -> None:
        packet = self._event(self._uuid(track), TrackEvent.TYPE_COUNTER, time)
        packet.track_event.double_counter_value = value
        self._builder.write_packet(packet)

    def slice(self, track: Track, span: Slice) -> None:
        """Writes a slice, which may overlap others although Perfetto's must nest.

        Each goes on a free lane: a sibling track of the same name, which Perfetto draws as one.
        """
        lanes = self._lanes.setdefault(track, [])
        if not lanes:
            lane = self._uuid(track)
        elif lanes[0][0] <= span.start:
            _, lane = heapq.heappop(lanes)
        else:
            lane = self._describe(track)
        heapq.heappush(lanes, (span.end, lane))
        self._nested(lane, span)

    def _nested(self, lane: int, span: Slice) -> None:
        self._named_event(
            lane, TrackEvent.TYPE_SLICE_BEGIN, span.start, span.name, span.annotations
        )
        for part in span.parts:
            self._nested(lane, part)
        self._builder.write_packet(self._event(lane, TrackEvent.TYPE_SLICE_END, span.end))

    def _uuid(self, track: Track) -> int:
        return self._uuids.get(track) or self._uuids.setdefault(track, self._describe(track))

    def _describe(self, track: Track) -> int:
        packet, uuid = self._packet(), next(self._new_uuids)
        descriptor = packet.track_descriptor
        descriptor.uuid = uuid
        if track.pid is None:
            descriptor.name = _encodable(track.name)
        else:
            # A second track with the same pid tells Perfetto that the pid was reused.
            descriptor.process.pid = track.pid
            descriptor.process.process_name = _encodable(track.name)
        if track.parent:
            descriptor.parent_uuid = self._uuid(track.parent)
        if track.unit is not None:
            descriptor.counter.unit_name = track.unit
        if track.description:
            descriptor.description = _encodable(track.description)
        self._builder.write_packet(packet)
        return uuid

    def _named_event(
        self, uuid: int, kind: int, time: int, name: str, annotations: Annotations
    ) -> None:
        packet = self._event(uuid, kind, time)
        event = packet.track_event
        event.name = _encodable(name)
        for key, value in annotations.items():
            if isinstance(value, str):
                event.debug_annotations.add(name=key, string_value=_encodable(value))
            elif isinstance(value, bool):
                event.debug_annotations.add(name=key, bool_value=value)
            elif value is not None:
                field = "int_value" if value < 0 else "uint_value"
                event.debug_annotations.add(name=key, **{field: value})
        self._builder.write_packet(packet)

    def _event(self, uuid: int, kind: int, time: int) -> Any:
        packet = self._packet()
        # Timestamps have no sign, and the log's clock can put a boot's first lines before zero.
        packet.timestamp = max(time, 0)
        packet.timestamp_clock_id = BUILTIN_CLOCK_MONOTONIC
        event = packet.track_event
        event.track_uuid, event.type = uuid, kind
        return packet

    def _packet(self) -> Any:
        packet = self._builder.create_packet()
        packet.trusted_packet_sequence_id = 1
        return packet


def _encodable(text: str) -> str:
    """Escapes lone surrogates, which protobuf refuses, and NULs, which end a string in SQL."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
