"""The reader of each ring format that was ever stored."""

from ..ebpf.reading import ring as ebpf
from ..ebpf.reading.recording import EbpfRecording
from . import Reader
from .kmsg import recording as kmsg
from .tracefs import recording as tracefs

READERS: dict[str, Reader] = {
    ebpf.FORMAT: EbpfRecording,
    tracefs.FORMAT: tracefs.TracefsRecording,
    kmsg.FORMAT: kmsg.KmsgRecording,
}
