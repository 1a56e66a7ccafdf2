"""Reads the modes and the EDID of each connector that has something plugged in."""

import re

from .. import children
from ..linux import gpus
from ..linux.files import attribute, matching
from .reads import Read

_HEADER = b"\x00\xff\xff\xff\xff\xff\xff\x00"
_NAME_DESCRIPTOR = b"\0\0\0\xfc\0"
_SECONDS = 2


def reads() -> list[Read]:
    """Lists the files. They give what was last probed, and wait for a stuck mode set's lock."""
    found = []
    for status in matching(gpus.SYSFS, "class/drm/card*-*/status"):
        if attribute(status) == "connected":
            connector = status.parent
            found.append(Read(f"{connector.name} modes", connector / "modes", "words"))
            found.append(Read(f"{connector.name} EDID", connector / "edid", "edid"))
    return found


def edids() -> list[bytes]:
    """Gives the EDIDs of the connected monitors, or none if a stuck mode set has their lock."""
    folder = gpus.SYSFS / "class/drm"
    if not (paths := matching(folder, "card*-*/edid")):
        return []
    # A reader that is stuck cannot be killed. It keeps the folder locked, so no other joins it.
    command = ["flock", "--no-fork", f"--wait={_SECONDS / 2}", str(folder), "cat", *map(str, paths)]
    child = children.run(command, _SECONDS)
    output = b"" if child.status is None else bytes(child.stdout)
    return [_HEADER + rest for rest in output.split(_HEADER)[1:]]


def model(edid: bytes) -> str | None:
    """Names the model, as in "DEL 0x41b5, DELL U2720Q, 2021", and nothing of the single unit."""
    if len(edid) < 128 or not edid.startswith(_HEADER):
        return None
    letters = int.from_bytes(edid[8:10], "big")
    vendor = "".join(chr(ord("@") + (letters >> shift & 31)) for shift in (10, 5, 0))
    descriptors = (edid[at : at + 18] for at in range(54, 126, 18))
    names = [d[5:].decode("cp437") for d in descriptors if d.startswith(_NAME_DESCRIPTOR)]
    name = [re.split("[\n\0]", "".join(names))[0].strip()] if names else []
    product = int.from_bytes(edid[10:12], "little")
    return ", ".join([f"{vendor} {product:#06x}", *name, str(1990 + edid[17])])
