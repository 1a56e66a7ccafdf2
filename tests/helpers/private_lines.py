"""Made-up log lines in the forms that the kernel and compositors use.

They are from `mq-zenbook`, whose user is `mquill`, Marguerite Quillfeather.
"""

from flightrec.model.system import Identifiers, System

MSM = "msm_dpu ae01000.display-controller: [drm:recover_worker [msm]] *ERROR* "
STORED_MACHINE = {
    "host_name": "mq-zenbook",
    "private": {
        "users": ["mquill", "Marguerite Quillfeather", "José Núñez-Ortega", "张伟", "Max Long"]
    },
}
MACHINE = System(host_name="mq-zenbook", identifiers=Identifiers(**STORED_MACHINE["private"]))

# Each with its subsystem, and a word of it that no report may have.
UNRELATED = [
    ("usb 1-3: Product: Handy of Ottoline", "device names", "Ottoline"),
    ("usb 3-1.2: Manufacturer: Medtronic", "device names", "Medtronic"),
    ("input: Ottoline’s AirPods (AVRCP) as /devices/virtual/input/input32", "device names", "Otto"),
    ("input: Otto MX as /devices/pci0000:00/0000:00:14.0/usb1/1-4/input/input2", "device names", "Otto"),
    ("apple 0005:004C:0267.0007: input,hidraw4: BLUETOOTH HID v1.60 Keyboard [Otto] on 3c:9c:0f:61:aa:02", "device names", "Otto"),
    ("(II) config/udev: Adding input device Otto Pad (/dev/input/event21)", "device names", "Otto"),
    ("(II) Using input driver 'libinput' for 'Otto Pad'", "device names", "Otto"),
    ("Bluetooth: hci0: no answer from Ottoline", "Bluetooth", "Ottoline"),
    ("nfs: server tardis not responding, still trying", "network storage", "tardis"),
    ("CIFS: Attempting to mount //fs01.acme.example/payroll", "network storage", "payroll"),
    ("CIFS: VFS: \\\\tardis has not responded in 180 seconds.", "network storage", "tardis"),
    ("lockd: server tardis OK", "network storage", "tardis"),
    ('audit: type=1400 audit(1700000000.123:89): apparmor="DENIED" name="/srv/divorce" pid=44', "audit", "divorce"),
    ("[UFW BLOCK] IN=wlan0 OUT= SRC=10.1.2.3 DST=10.1.2.4 PROTO=TCP DPT=6881", "firewall", "DPT="),
    ("RTW: rtw_set_802_11_connect(wlan0) Fairweather", "network setup", "Fairweather"),
]  # fmt: skip

# With nothing known of the machine.
BY_FORM = [
    ("(II) modeset(0): Serial No: AB 12", "(II) modeset(0): Serial No: <serial-1>"),
    ("Manufacturer: DEL  Model: 41b5  Serial#: 84321", "Manufacturer: DEL  Model: 41b5  Serial#: <serial-1>"),
    ("Description Dell Inc. DELL U2720Q 8JH2M13 (DP-1)", "Description Dell Inc. DELL U2720Q <serial-1> (DP-1)"),
    ("output 'LG Electronics LG ULTRAGEAR 104NTAB1C234' on", "output 'LG Electronics LG ULTRAGEAR <serial-1>' on"),
    ("Found output BOE 0x095F 0x0001A2B3 (eDP-1)", "Found output BOE 0x095F <serial-1> (eDP-1)"),
    ("desc:Ancor Communications Inc ROG PG279Q #ASNM9JTWeBjd", "desc:Ancor Communications Inc ROG PG279Q <serial-1>"),
    ('kwin_wayland_drm: New output "VG279/K9LMQS012345"', 'kwin_wayland_drm: New output "VG279/<serial-1>"'),
    ("xrandr-Dell Inc.-DELL U2720Q-8JH2M13", "xrandr-Dell Inc.-DELL U2720Q-<serial-1>"),
    ("spec ('DP-1', 'DEL', 'DELL U2720Q', '8JH2M13')", "spec ('DP-1', 'DEL', 'DELL U2720Q', '<serial-1>')"),
    ("/home/otto/Divorce settlement final draft v2.pdf: gone", "/home/<user-1>/<path-1>: gone"),
    ("Command Line: /usr/bin/firefox -P Otto", "Command Line: /usr/bin/firefox -P <argument-1>"),
    ('head#3.serial_number("H4CW11")', 'head#3.serial_number("<serial-1>")'),
    ("subsys nqn.1994-11.com.samsung:nvme:980PRO:M.2:S5GXNX0T912345K, rejecting", "subsys nqn.<serial-1>, rejecting"),
    (
        MSM + "6.3.5.0: offending task: java (java -jar a.jar --username Otto99 --key=eyJ x)",
        MSM + "6.3.5.0: offending task: java (java -jar <argument-1> --username <argument-2> "
        "--key=<argument-3> <argument-4>)",
    ),
    ("offending task: mpv (mpv My Holiday (1).ts)", "offending task: mpv (mpv <argument-1>)"),
    ("Handling command 'exec mytool -p hunter2'", "Handling command 'exec mytool -p <argument-1>'"),
    ("[LOG] Executing mytool hunter2", "[LOG] Executing mytool <argument-1>"),
    ("Started run-u7.service - /usr/bin/tool hunter2", "Started run-u7.service - /usr/bin/tool <argument-1>"),
    (
        "Command line: netroot=iscsi:chap:Tr0ub4@10.0.0.1::::disk1 rd.iscsi.username=chap my.x=Tr0ub5 quiet",
        "Command line: netroot=<argument-1> rd.iscsi.username=<argument-2> my.x=<argument-3> quiet",
    ),
    ("BOOT_IMAGE=/vmlinuz root=nfs:tardis:/r rd.iscsi.password=secret", "BOOT_IMAGE=/vmlinuz root=<argument-1> rd.iscsi.password=<secret-1>"),
    ("bcm2709.serial=0x7be1c4d9 BOOTIF=01-dc-a6-32-11-22-3f", "bcm2709.serial=<serial-1> BOOTIF=01-<mac-1>"),
    ('{"access_token": "abcDEF123"} API_KEY=abc', '{"access_token": <secret-1>} API_KEY=<secret-2>'),
    ("tool --password hunter2 ghp_a1B2c3D4e5F6g7H8", "tool --password <secret-1> <secret-2>"),
    ("Authorization: Bearer abcdefgh1", "Authorization: Bearer <secret-1>"),
    ("mount sftp://wb:S3c/r@t@files.acme.example/ : denied", "mount sftp://<url-1> : denied"),
    ("for 'https://cal.example.org/dav/otto%40mail.example/e?k=1'.", "for 'https://<url-1>'."),
    ("https://gitlab.freedesktop.org/api?private_token=abc", "https://<url-1>"),
    ("mount //tardis/payroll and tardis:/export/otto", "mount //<url-1> and <url-2>"),
    ("cannot connect to files.acme.example or tardis.local", "cannot connect to <host-1> or <host-2>"),
    ("/run/user/1000/gvfs/mtp:host=Pixel_8_38141FDJH/a.jpg", "/run/user/1000/gvfs/<path-1>"),
    ("/home/jose\u0301ph/Bilder/Urlaub.png", "/home/<user-1>/<path-1>"),
    ("/home/jos\\xc3\\xa9/Bilder /home/张伟/图片", "/home/<user-1>/<path-1> /home/<user-2>/<path-2>"),
    ("file:///home/%E5%BC%A0/Pictures/wedding.png", "file:///home/<user-1>/<path-1>"),
    ("name=" + b"/home/otto/A divorce".hex().upper() + " pid=4", "name=<encoded-1> pid=4"),
    ("%2Fhome%2Fotto%2Fa %252Fhome%252Fotto \\/home\\/eve", "<encoded-1> <encoded-2> <encoded-3>"),
    ("\\x2fhome\\x2fotto otto%40mail.example L2hvbWUvb3R0by9h", "<encoded-1> <encoded-2> <encoded-3>"),
    ("open /tmp/divorce.pdf in /mnt/payroll/2026", "open <path-2> in /mnt/<path-1>"),
    ("Window 0x2e00004 (Biopsy (1)) sets an MWM hint", "Window 0x2e00004 (<title-1>) sets an MWM hint"),
    ("W12 (Biopsy res) appears to be one", "W12 (<title-1>) appears to be one"),
    ('XdgToplevelWindow(0x55d0c3a1b2c0, caption="Biopsy \\"A\\", B")', 'XdgToplevelWindow(0x55d0c3a1b2c0, caption="<title-1>")'),
    ('[Window 55d0: title: "Biopsy"] mapped', '[Window 55d0: title: "<title-1>"] mapped'),
    ("Window 55d0 set title to Biopsy results", "Window 55d0 set title to <title-1>"),
    ("Focusing window 'Otto's biopsy' now", "Focusing window '<title-1>' now"),
    ("event5  - Otto Pad: client bug: lagging", "event5  - <device-1>: client bug: lagging"),
    ("(**) Otto Pad: always reports core events", "(**) <device-1>: always reports core events"),
    ("Adding device: '76:613:Otto’s_Pad'", "Adding device: '76:613:<device-1>'"),
    ('libinput: configuring device "Otto Pad".', 'libinput: configuring device "<device-1>".'),
    ("lost Ottoline's Magic Mouse, iPhone de Ottoline", "lost <user-1>'s Magic Mouse, iPhone de <user-1>"),
    ("Welcome back, Ottoline", "Welcome back, <user-1>"),
    ("ssid=Fairweather, Flat 3", "ssid=<ssid-1>"),
    ("<4>[  1.5] nfs: server tardis OK\n<4>[  1.6] next", "<4>[  1.5] <line-1>\n<4>[  1.6] next"),
    ("RAX: ffff888104a3c000 RBX: ff2e8c1f04a3c000 RCX: ffff888104a3c000", "RAX: <address-1> RBX: <address-2> RCX: <address-1>"),
    ("RSP: 0018:ffffb1d2c41a7a60 GS:ffff9a3c7ec00000(0000)", "RSP: 0018:<address-1> GS:<address-2>(0000)"),
    ("RIP: 0010:0xffffffffc0a1b2c3", "RIP: 0010:<address-1>"),
    ("x29: ffff80008123bc40 x28: f3ff0000c1234000 lr : 0xffff800081234567", "x29: <address-1> x28: <address-2> lr : <address-3>"),
    (" ffff88003a1c7e48 0000000000000246 ffffffff8105e2a1", " <address-1> 0000000000000246 <address-2>"),
    ("Kernel Offset: 0x1a000000 from 0xffffffff81000000", "Kernel Offset: <address-2> from <address-1>"),
    ("[<c07ddd68>] (a) from [<c07b0d50>] (b)", "[<<address-1>>] (a) from [<<address-2>>] (b)"),
    ("r10: c0d04c48  r9 : 00000001  r8 : ee0a1fb0", "r10: <address-1>  r9 : 00000001  r8 : <address-2>"),
    ("EAX: f6a1c000 EBX: ffffffea", "EAX: <address-1> EBX: ffffffea"),
    ("1fa0: 00000000 c03010e8 ee0a1fb0", "1fa0: 00000000 <address-1> <address-2>"),
]  # fmt: skip

# Only with MACHINE known.
BY_VALUE = [
    ("no avatar for Marguerite", "no avatar for <user-1>"),
    ("no avatar for Max today", "no avatar for <user-1> today"),
    ("QUILLFEATHER, marguerites-pad, MargueriteQ", "<user-1>, <user-2>s-pad, <user-2>Q"),
    ("Jose\u0301, Nunez, ortega, 你好张伟", "<user-2>, <user-3>, <user-1>, 你好<user-4>"),
    ("/dev/mapper/mq--zenbook--vg-root", "/dev/mapper/<host-1>--vg-root"),
    ("6d7175696c6c Jos%C3%A9 bXEtemVuYm9vaw==", "<encoded-2> <encoded-1> <encoded-3>"),
]

EVIDENCE = [
    "X.Org X Server 1.21.1.7",
    "xorg-server 2:1.20.11.1-1 (https://www.debian.org/support)",
    MSM + "67.5.12.1: hangcheck detected gpu lockup rb 0!",
    MSM + "A618: offending task: phoc (/usr/bin/phoc -S)",
    "offending task: deqp-vk (./deqp-vk --deqp-case=dEQP-VK.draw.simple.46)",
    "GPU        Adreno 740 (67.5.10.1)",
    "revision: 0 (67.5.12.1)",
    "0 (67.5.12.1)",
    "GuC firmware i915/tgl_guc_70.bin version 70.44.1.0, Loaded FW: 101.2.33.4",
    "snd_hda_intel 0000:03:00.1: PCI SSID 17aa:22e4",
    "JS ERROR: x is null _onFrame@resource:///org/gnome/shell/ui/main.js:1:4 init@file:///usr/a.js:1",
    "Please report this at https://gitlab.freedesktop.org/drm/amd/-/issues",
    "Kernel command line: BOOT_IMAGE=/vmlinuz-6.12 root=/dev/sda2 ro amdgpu.dcdebugmask=0x610 "
    'video=DP-1:1920x1080@60e acpi_osi="Windows 2020" preempt=full rd.driver.blacklist=nouveau',
    "input: Video Bus as /devices/LNXSYSTM:00/LNXSYBUS:00/PNP0A08:00/LNXVIDEO:00/input/input7",
    "usb 1-3: New USB device found, idVendor=17e9, idProduct=6006, bcdDevice=31.04",
    'audit: type=1400 audit(1.1:8): apparmor="DENIED" name="/dev/dri/card0" comm="mpv"',
    "Hardware name: Dell Inc. XPS 13 9310/0DXP1F, BIOS 3.21.0 01/02/2024",
    "card0-DP-1: DEL 0x41b5, DELL U2723QE, 2021",
    "Description Samsung Display Corp. ATNA40CU05 (eDP-1)",
    "Description Dell Inc. DELL U2723QE (DP-1)",
    "(II) modeset(0): Monitor name: DELL UP3214Q",
    "(II) config/udev: Adding drm device (/dev/dri/card1)",
    "NVRM: Xid (PCI:0000:0a:00): 154, action changed from 0x00000 (None) to 0x1 (GPU Reset Required)",
    "RAX: ffffffffffffffda RBX: 00007ffd3a1c7e48 RCX: dead000000000122 RDX: ffffffff00000000",
    "RIP: 0010:nfs_wait_bit_killable+0x2e/0x110 [nfs]",
    "in page starting at address 0xffff800100200000 from client 0x1b, ACTHD 0xfffffffefffe0040",
    "*** gpu fault: ttbr0=00000001160e7000 iova=ffff800100200000 dir=READ",
    "color_key=0x00ff00 bypass=1 pass: 2 token=17 HDCP auth: failed",
    "Max link rate: 810000, max lanes 4",
    "Command line: /usr/bin/weston --backend=drm",
    "Executing table 3: long pulse",
]  # fmt: skip
