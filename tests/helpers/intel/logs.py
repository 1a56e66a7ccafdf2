"""Writes batch logs from docs/reference/intel-log-format.md, with no logger and no driver."""

import struct
from contextlib import contextmanager

HEADER = b"flightrec intel log 1\n".ljust(32, b"\0")
SKYLAKE, IVY_BRIDGE = 0x1912, 0x0166
BUFFER_SIZE = 0x10000

# Gen 8 and later.
END = [0x05000000]


def draw(vertices):
    return [0x7B000005, 0, vertices, 0, 1, 0, 0]


def sample_mask(mask):
    return [0x78180000, mask]


def call_batch(address):
    return [0x18C00101, address, 0]


def address_of(buffer):
    return buffer << 20


def packed(dwords):
    return struct.pack(f"<{len(dwords)}I", *dwords)


class Log:
    """Starts with a process that has contexts 1 and 2, and buffers 1 to 3."""

    def __init__(self, scan=False, pci_id=SKYLAKE):
        self.blocks = []
        self._calls = 0
        self.process(100, scan, pci_id)

    def __bytes__(self):
        return HEADER + b"".join(self.blocks)

    def block(self, tag, body=b""):
        nanoseconds = 10**9 + 1000 * len(self.blocks)
        head = struct.pack("<4sIIIQ", tag.encode(), len(body), self.pid, self.thread, nanoseconds)
        self.blocks.append(b"\x89BLK" + head + body + struct.pack("<I", len(body)))

    def process(self, pid, scan=False, pci_id=SKYLAKE):
        self.pid = self.thread = pid
        self.block("PROC", packed([scan]) + b"game\0--level\0two words\0")
        self.block("DEVI", packed([1, pci_id]))
        for context in 1, 2:
            self.block("CTXT", packed([context, 1, context, 0]))
        for buffer in 1, 2, 3:
            self.buffer(buffer)

    def buffer(self, number, size=BUFFER_SIZE):
        self.block("BUFF", struct.pack("<IIIQ", number, 1, number, size))

    def data(self, buffer, dwords, offset=0):
        self.block("DATA", struct.pack("<IQI", buffer, offset, 4 * len(dwords)) + packed(dwords))

    def begin(self, name, details=b""):
        self._calls += 1
        name = name.encode() if isinstance(name, str) else name
        self.block("CALL", struct.pack("<QI", self._calls, len(name)) + name + details)
        return self._calls

    def done(self, call):
        self.block("DONE", struct.pack("<Q", call))

    @contextmanager
    def call(self, name, details=b""):
        number = self.begin(name, details)
        yield number
        self.done(number)

    def submit(self, *, context=1, errno=0, engine=0, relocations=(), spans=()):
        """Buffer 1 is the batch."""
        arrays = {
            b"OBJS": [struct.pack("<IIQQ", n, 1, address_of(n), 0) for n in (1, 2, 3)],
            b"RELO": [struct.pack("<IIQi", *relocation) for relocation in relocations],
            b"SPAN": [struct.pack("<QIII", *span) for span in spans],
        }
        body = struct.pack("<IIQIII", context, errno, engine, 0, 0, 0)
        for tag, elements in arrays.items():
            body += tag + packed([sum(map(len, elements))]) + b"".join(elements)
        self.block("EXEC", body)

    def batch(self, dwords, **options):
        self.data(1, dwords + END)
        self.submit(**options)

    def stop(self, status=0):
        self.block("EXIT")
        self.pid = self.thread = 99
        self.block("STOP", struct.pack("<i", status))
        return self
