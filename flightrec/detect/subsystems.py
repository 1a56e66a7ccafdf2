"""Finds log lines that say nothing of graphics and much of people, which a report leaves out."""

import re

# Up to a kernel message, past the level and the stamps that pstore, dmesg or syslog put first.
LINE_START = r"(?m:^)(?:<\d{1,3}>)?(?:[^\n]{0,64} kernel: )?(?:\[[^\]\n]{1,32}\]){0,2}[ \t]{0,16}"
# Each is matched at the start of a message, in its own case, and comes with its clues for
# redact/rule.py.
UNRELATED = {
    "audit": (
        "audit avc apparmor=",
        # A refusal to open the GPU is evidence.
        r"(?!.{0,400} (?:name|path)=\"/dev/(?:dri/|nvidia|kfd))"
        r"(?:audit(?:\[\d+\])?: |kauditd|type=\w+ (?:msg=)?audit\(|AVC |avc: |apparmor=)",
    ),
    "firewall": (
        "out= martian header:",
        r".{0,128}?IN=\S{0,16} OUT=|IPv[46]: martian |ll header: ",
    ),
    "network storage": (
        r"nfs lockd: statd: rpc: svc: cifs smb ceph: rbd: afs: 9p lustre lnet drbd ocfs2 o2net"
        r" dlm: iscsi nqn nvmet",
        r"(?:(?:nfs|NFS)[dD]?(?:v?4(?:\.\d)?)?|Root-NFS|lockd|statd|RPC|svc|CIFS(?: VFS)?|cifs"
        r"|SMB\d?|ksmbd|(?:lib)?ceph|rbd|k?AFS|afs|9p\w*|Lustre\w*|LNet\w*|ocfs2|o2net|dlm"
        r"|(?i:iscsi)\w*|nvmet\w*|drbd \S{1,64}(?: \S{1,64}){0,2}): "
        r"|nvme nvme\d+: (?:new|Removing) ctrl: NQN",
    ),
    "network setup": (
        r"ip-config: wireguard: rtw: rtl871x: r8188eu: bootserver= nis-domain=",
        r"(?:IP-Config|wireguard|RTW|RTL871X|R8188EU): |bootserver=|host=\S* domain=\S* nis-",
    ),
    "Bluetooth": ("bluetooth:", r"Bluetooth: "),
}
# Outside a timeline these lines lose only the name; see redact/devices.py.
_DEVICE_NAMES = (
    r"usb \d[\d.-]*: (?:Product|Manufacturer): "
    r"|input: .{0,256} as /devices/(?:virtual|\S{0,256}/(?:usb\d|bluetooth))"
    r"|\S{1,40} 000[356]:[\w:.]{14,18}: .{0,64} HID v"
    r"|\((?:II|\*\*)\) (?:config/udev: (?:Adding input|removing) device |XINPUT: |Using input d)"
)
_SUBSYSTEMS = {name: form for name, (_, form) in UNRELATED.items()}
_SUBSYSTEMS["device names"] = _DEVICE_NAMES
_ANY = re.compile(rf"{LINE_START}(?:{'|'.join(f'({form})' for form in _SUBSYSTEMS.values())})")


def of(message: str) -> str | None:
    """Names the subsystem of a message that is to be left out, or returns None to keep it."""
    match = _ANY.match(message)
    return list(_SUBSYSTEMS)[match.lastindex - 1] if match and match.lastindex else None
