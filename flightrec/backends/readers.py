"""Opens a ring of any format that was ever stored."""

from collections.abc import Sequence

from ..ebpf.reading.recording import EbpfRecording
from ..model.snapshot import RingIndex
from . import Recording
from .kmsg.recording import KmsgRecording
from .tracefs.recording import TracefsRecording


def open_ring(data: memoryview, index: RingIndex, after: Sequence[RingIndex]) -> Recording:
    """Leaves out the messages that an index of the same format in `after` covers."""
    if index["format"] == "ebpf-2" or index["format"] == "ebpf-1":
        return EbpfRecording(data, index, after)
    if index["format"] == "tracefs-1":
        return TracefsRecording(data, index, after)
    return KmsgRecording(data, index, after)
