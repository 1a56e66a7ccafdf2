"""Makes the placeholders, such as <host-1>, that stand in a report for hidden values."""

from ..units import counted

_NOUNS = {
    "host": "host name",
    "user": "user name",
    "path": "path",
    "email": "e-mail address",
    "mac": "MAC address",
    "ip": "IP address",
    "uuid": "UUID",
    "serial": "serial number",
    "ssid": "Wi-Fi name",
    "edid": "unspaced EDID",
    "device": "device name",
    "title": "window title",
    "url": "URL",
    "secret": "password",
    "certificate": "certificate",
    "argument": "command argument",
    "encoded": "encoded value",
    "address": "kernel address",
    "line": "unrelated log line",
}


class Placeholders:
    """Numbers values in the order of their appearance, which says nothing about them."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = {kind: {} for kind in _NOUNS}
        # Hex payloads in which single bytes were hidden.
        self.payloads: set[str] = set()

    def __call__(self, kind: str, value: str) -> str:
        numbers = self._numbers[kind]
        return f"<{kind}-{numbers.setdefault(value.lower(), len(numbers) + 1)}>"

    def values(self, kind: str) -> list[str]:
        return list(self._numbers[kind])

    def tally(self) -> list[str]:
        phrases = [
            counted(len(found), _NOUNS[kind]) for kind, found in self._numbers.items() if found
        ]
        if self.payloads:
            phrases.append(f"serial numbers or GUIDs in {counted(len(self.payloads), 'hex line')}")
        return phrases
