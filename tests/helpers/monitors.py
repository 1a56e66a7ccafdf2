"""A made-up monitor's EDID, and the lines in which the kernel would log it."""

SERIAL_NUMBER = bytes.fromhex("d7c3b5a9")
SERIAL_TEXT = "ZQ7K93XW41PLM"
GUID = bytes.fromhex("61c1c8d4d50ba04783c27c84d6416795")


def edid(slot=1, number=SERIAL_NUMBER, text=SERIAL_TEXT):
    """Returns it with the offsets that must be hidden. The slot is the serial descriptor's."""
    timing = bytes.fromhex("023a801871382d40582c4500132b2100001e")
    descriptors = [timing, b"\0\0\0\xfc\0ACME 27Q\n    ", timing]
    descriptors.insert(slot, b"\0\0\0\xff\0" + f"{text}\n".ljust(13).encode()[:13])
    start = bytes.fromhex("00ffffffffffff0010ac3412") + number + bytes.fromhex("0c200104")
    block = start.ljust(54, b"\1") + b"".join(descriptors) + b"\0"
    at = 59 + 18 * slot
    return block + bytes([-sum(block) % 256]), {*range(12, 16), *range(at, at + 13), 127}


def pieces(data, size=16):
    return [data[at : at + size] for at in range(0, len(data), size)]


def aux(address, data, port="AUX B/DDI B/PHY B"):
    return f"{port}: 0x{address:05x} AUX -> (ret={len(data):3}) {data.hex(' ')}"


def shown(lines):
    """The bytes of AUX lines, as words."""
    return [word for line in lines for word in line.rpartition(") ")[2].split()]


def masked(data, hidden):
    return ["xx" if at in hidden else f"{byte:02x}" for at, byte in enumerate(data)]


def sideband_reply(message):
    """In chunks of 48 bytes, from the first branch device."""
    lines, parts = [], pieces(message, 44)
    for number, part in enumerate(parts):
        header = [0x10, len(part) + 1, (number == 0) << 7 | (number == len(parts) - 1) << 6]
        crc = 0
        for bit in f"{int.from_bytes(header):024b}":
            crc = crc << 1 | int(bit)
            crc ^= 0x13 if crc & 0x10 else 0
        header[2] |= crc
        chunk = bytes(header) + part + b"\x5a"
        lines += (aux(0x1400 + 16 * n, piece) for n, piece in enumerate(pieces(chunk)))
    return lines
