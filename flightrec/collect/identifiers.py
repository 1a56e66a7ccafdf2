"""Collects what identifies this machine and its people, so that a report can hide it.

Only local files, and attributes that the kernel answers from memory. So no NSS, which may ask a
server; no listing of /home, which may be mounted on demand; and no USB or GPU attribute, which
waits for the device's lock.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..linux import gpus
from ..linux.files import attribute, matching
from ..model.system import Identifiers

ROOT = Path("/")

_FIRST_PERSON_UID = 1000
# systemd's dynamic users, and nobody.
_SERVICE_UIDS = range(60578, 65536)
_MOST_ACCOUNTS = 100
_SERIALS = (
    "class/dmi/id/*_serial",
    "class/dmi/id/*_asset_tag",
    "firmware/devicetree/base/serial-number",
    "class/nvme/*/serial",
    "bus/mmc/devices/*/serial",
)
_MOST_NAMES = 64
# USB, Bluetooth and virtual, as in linux/input.h.
_PLUGGED_BUSES = ("0003", "0005", "0006")
_NETWORK_FILE_SYSTEMS = re.compile(r"nfs4?|cifs|smb3|ceph|davfs|(?:fuse\.)?(?:sshfs|glusterfs)")
# The server in //server/share, user@server:/path or https://server/path, unless it is an address.
_SERVER = re.compile(r"(?:\w+://|//)?(?:[^@/]*@)?([a-zA-Z][\w.-]*)[:/]")


def known() -> Identifiers:
    accounts = [*_logged_in(), *_local_accounts()][:_MOST_ACCOUNTS]
    pretty_name = _setting(ROOT / "etc/machine-info", "PRETTY_HOSTNAME")
    serials = (attribute(path) for pattern in _SERIALS for path in matching(gpus.SYSFS, pattern))
    uuids = (ROOT / "etc/machine-id", gpus.SYSFS / "class/dmi/id/product_uuid")
    mounts = list(_network_mounts())
    servers = (match[1] for source, _ in mounts if (match := _SERVER.match(source)))
    return Identifiers(
        hosts=_distinct([*_lines(ROOT / "etc/hostname"), pretty_name, *servers]),
        domains=_distinct(_search_domains()),
        shares=_distinct(folder for _, folder in mounts if folder not in ("/", "/home", "/usr")),
        devices=_distinct([*_plugged_input_names(), *_bluetooth_names()])[:_MOST_NAMES],
        ssids=_distinct(_wifi_names())[:_MOST_NAMES],
        users=_distinct(name for login, full, _ in accounts for name in (login, full)),
        homes=_distinct(home for _, _, home in accounts),
        serials=_distinct([*serials, *_usb_serials()]),
        uuids=_distinct(map(attribute, uuids)),
    )


def _local_accounts() -> Iterator[tuple[str, str, str]]:
    """Yields the login, the full name and the home of each person."""
    for line in _lines(ROOT / "etc/passwd"):
        match line.split(":"):
            case [login, _, uid, _, about, home, shell] if _is_person(uid):
                if not shell.endswith(("/nologin", "/false")):
                    yield login, about.partition(",")[0], home.rstrip("/")


def _logged_in() -> Iterator[tuple[str, str, str]]:
    """Yields the people whom logind knows, among them those whose accounts are on a server."""
    for path in matching(ROOT, "run/systemd/users/*"):
        if _is_person(path.name):
            yield _setting(path, "NAME"), "", ""


def _network_mounts() -> Iterator[tuple[str, str]]:
    """Yields the source and mount point of each network file system, mounted now or not."""
    for line in (*_lines(ROOT / "proc/self/mounts"), *_lines(ROOT / "etc/fstab")):
        match line.split():
            case [source, folder, kind, *_] if _NETWORK_FILE_SYSTEMS.fullmatch(kind):
                yield source, folder.replace("\\040", " ")


def _search_domains() -> Iterator[str]:
    for line in _lines(ROOT / "etc/resolv.conf"):
        match line.split():
            case ["search" | "domain", *domains]:
                yield from (domain.strip(".") for domain in domains)


def _plugged_input_names() -> Iterator[str | None]:
    for path in matching(gpus.SYSFS, "class/input/input*"):
        # HDMI's remote control is an input device too, with the name of its connector.
        if attribute(path / "id/bustype") in _PLUGGED_BUSES:
            yield attribute(path / "name")


def _bluetooth_names() -> Iterator[str]:
    """Yields the names of the paired Bluetooth devices."""
    for path in matching(ROOT, "var/lib/bluetooth/*/*/info"):
        yield from (_setting(path, key) for key in ("Name", "Alias"))


def _usb_serials() -> Iterator[str]:
    """Yields USB serial numbers from udev's copy, but not a root hub's, which is a bus address."""
    for path in matching(ROOT, "run/udev/data/c189:*"):
        if _setting(path, "E:ID_VENDOR_ID") != "1d6b":
            yield _setting(path, "E:ID_SERIAL_SHORT")


def _wifi_names() -> Iterator[str]:
    """Yields the networks' names from the names of their files alone, which hold passwords."""
    for pattern in ("etc/NetworkManager/system-connections/*.nmconnection", "var/lib/iwd/*.psk"):
        yield from (path.stem for path in matching(ROOT, pattern))


def _is_person(uid: str) -> bool:
    return uid.isdecimal() and int(uid) >= _FIRST_PERSON_UID and int(uid) not in _SERVICE_UIDS


def _lines(path: Path) -> list[str]:
    return [line for line in (attribute(path) or "").split("\n") if not line.startswith("#")]


def _setting(path: Path, key: str) -> str:
    match = re.search(rf"^{key}=(.*)", attribute(path) or "", re.MULTILINE)
    return match[1].strip('"') if match else ""


def _distinct(values: Iterable[str | None]) -> list[str]:
    return sorted({value.strip("\0 ") for value in values if value} - {""})
