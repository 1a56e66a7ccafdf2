"""Reads a trace back with Perfetto's own definitions, and fails on what Perfetto would drop.

A track is the tuple of names from its root, such as ("0000:03:00.0", "gfx"). A process's name is
"weston 412". Siblings of one name are one track, as they are in Perfetto.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

Event = protos.TrackEvent


@dataclass
class Slice:
    name: str
    start: int
    end: int | None
    annotations: dict
    parts: list = field(default_factory=list)


@dataclass
class Instant:
    name: str
    time: int
    annotations: dict


class Trace:
    """By track and in order of time: `slices`, `instants`, and `counters` as (time, value)."""

    def __init__(self, data):
        self.packets = protos.Trace.FromString(data).packet
        self.slices, self.instants, self.counters = {}, {}, {}
        # For each track, a TrackDescriptor for each of its lanes.
        self.descriptors = {}
        self._tracks, self._open = {}, defaultdict(list)
        assert self.packets[0].clock_snapshot.primary_trace_clock == protos.BUILTIN_CLOCK_MONOTONIC
        for packet in self.packets:
            if packet.HasField("track_descriptor"):
                self._describe(packet.track_descriptor)
        events = (packet for packet in self.packets if packet.HasField("track_event"))
        for packet in sorted(events, key=lambda packet: packet.timestamp):
            assert packet.timestamp_clock_id == protos.BUILTIN_CLOCK_MONOTONIC
            assert packet.trusted_packet_sequence_id
            self._take(packet.timestamp, packet.track_event)
        assert not any(self._open.values()), "a slice never ends"

    def texts(self, source):
        return [instant.name for instant in self.instants.get(("timeline", source), [])]

    def _describe(self, descriptor):
        assert descriptor.uuid not in (0, *self._tracks)
        name, process = descriptor.name, descriptor.process
        if descriptor.HasField("process"):
            name = f"{process.process_name} {process.pid}"
        parent = self._tracks[descriptor.parent_uuid] if descriptor.parent_uuid else ()
        self._tracks[descriptor.uuid] = track = (*parent, name)
        self.descriptors.setdefault(track, []).append(descriptor)

    def _take(self, time, event):
        track, stack = self._tracks[event.track_uuid], self._open[event.track_uuid]
        annotations = {a.name: getattr(a, a.WhichOneof("value")) for a in event.debug_annotations}
        assert self.descriptors[track][0].HasField("counter") == (event.type == Event.TYPE_COUNTER)
        if event.type == Event.TYPE_SLICE_BEGIN:
            begun = Slice(event.name, time, None, annotations)
            (stack[-1].parts if stack else self.slices.setdefault(track, [])).append(begun)
            stack.append(begun)
        elif event.type == Event.TYPE_SLICE_END:
            stack.pop().end = time
        elif event.type == Event.TYPE_INSTANT:
            self.instants.setdefault(track, []).append(Instant(event.name, time, annotations))
        else:
            value = getattr(event, event.WhichOneof("counter_value_field"))
            self.counters.setdefault(track, []).append((time, value))
