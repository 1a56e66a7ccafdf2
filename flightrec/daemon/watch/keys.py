"""Notices the power button, which people press when they give up on a frozen screen.

It listens beside logind and takes nothing from it. ACPI's button is an input device like the
others, and no keyboard is ever opened.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

import trio

from ...linux import gpus
from ...linux.files import attribute, matching
from ...model.servers import Key
from . import Source, Watch

_EV_KEY, _KEY_A, _KEY_POWER, _PRESSED = 1, 30, 116, 1
# struct input_event: a time in two longs, and then type, code and value.
_EVENT = struct.Struct("@LLHHi")
_DEVICES = Path("/dev/input")


class KeyWatch(Source):
    """Listens to every input device that has a power key and is no keyboard."""

    def __init__(self, watch: Watch) -> None:
        super().__init__(watch)
        self._open: set[str] = set()

    async def run(self) -> None:
        self._open.clear()
        async with trio.open_nursery() as nursery:
            while True:
                for device in matching(gpus.SYSFS, "class/input/event*"):
                    if device.name not in self._open and _is_button(device):
                        self._open.add(device.name)
                        nursery.start_soon(self._listen, device.name)
                await self.watch.input_devices.next()

    async def _listen(self, name: str) -> None:
        # A device that is unplugged ends the read with an error.
        with suppress(OSError), open(_DEVICES / name, "rb", 0, opener=_without_blocking) as device:
            while True:
                await trio.lowlevel.wait_readable(device)
                events = _EVENT.iter_unpack(device.read(64 * _EVENT.size) or b"")
                if any(event[2:] == (_EV_KEY, _KEY_POWER, _PRESSED) for event in events):
                    self.watch.note_press(Key.POWER_BUTTON)
        self._open.discard(name)


def _without_blocking(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _is_button(device: Path) -> bool:
    # sysfs prints the bitmap in words the size of this process's C long, the highest first.
    words = (attribute(device / "device/capabilities/key") or "").split()
    bits = 8 * struct.calcsize("L")
    keys = sum(int(word, 16) << bits * place for place, word in enumerate(reversed(words)))
    return bool(keys >> _KEY_POWER & 1 and not keys >> _KEY_A & 1)


SOURCE = KeyWatch
