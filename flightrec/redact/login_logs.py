"""Picks the lines about graphics out of a login's log.

Such a log is the stderr of every application, so it can hold a search or a chat message, which no
pattern could redact. A line is therefore kept only if its start shows that a display server or a
graphics library wrote it. What is kept must still be redacted.
"""

import re
from functools import cache

# Only this much of a line is compared with the forms, which bounds the time that they take.
_HEAD = 400
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\033)\[[\d;]{0,16}m")

_SERVER = (
    r"(?:Xorg|X|Xwayland|sway|weston|labwc|wayfire|river|cage|dwl|phoc|Hyprland|gamescope(?:-wl)?"
    r"|niri|cosmic-comp|gnome-shell|mutter|cinnamon|muffin|gala|marco|xfwm4|kwin_(?:wayland|x11))"
)
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_STAMP = rf"(?:\d{{2,4}}-\d\d-\d\d[T ])?{_CLOCK}Z?"
_X_STAMP = r"\[ *\d+\.\d{3}\] "
_OUTPUT = r"(?:e?DP|HDMI|DVI|VGA|LVDS|DSI|DPI|Virtual|HEADLESS|Unknown)(?:-[A-Z])?-\d"
_IN_MESA = (
    r"(?:\.\./)*(?:[\w.-]*mesa[\w.-]*/)?src/(?:gallium|amd|intel|nouveau|freedreno|panfrost"
    r"|broadcom|asahi|etnaviv|imagination|virtio|vulkan|compiler/(?:nir|spirv|glsl)|mesa|egl|glx"
    r"|gbm|loader)/[\w./-]+:\d+"
)

# What graphics libraries log from within any program.
_OF_LIBRARIES = (
    # Mesa. Some drivers share their names with people, so those need more than the name.
    r"(?:MESA(?:-[A-Z]+)?|Mesa|TU|NVK): (?:error|warning|info|debug|User error|\d+ similar)",
    r"MESA-LOADER: |Mesa (?:\d\S* implementation error|warning): |DRI3 not available",
    r"(?:radv(?:/amdgpu)?|radeonsi|r[36]00|ZINK|i965|llvmpipe|lavapipe|virgl): ",
    r"(?:anv|nvk|zink): .*(?:(?i:fail|error|lost|support|device|memory)|\w_\w)",
    r"amdgpu(?:_\w+)?: |(?:radeon|nouveau|i915|crocus): (?:The |[Ff]ailed |kernel |ch\d|   )",
    r"iris: (?:Failed to submit|Kernel is too old)|Failed to submit batchbuffer",
    r"INTEL-MESA: |ACO (?:ERROR|PERFWARN):|LLVM (?:ERROR: |triggered |failed to compile)",
    r"WARNING: \w+ is not a conformant [Vv]ulkan implementation",
    rf"{_IN_MESA}: |GPU h(?:ung|ang) (?:on one of our|with commands)",
    r"(?:glx: )?failed to (?:load driver: \w+$|create dri\w* screen|open /dev/dri/)",
    r"pci id for fd \d+: |(?:KMS: )?DRM_IOCTL_\w+ failed",
    # Loaders, video decoding, libdrm and GBM.
    r"lib(?:GL|EGL|va|vdpau|drm|gbm)(?: (?:error|warning|info|debug|fatal))?: ",
    r"Failed to open VDPAU backend |vdpau_\w+: |\[VS\] (?:error|Software VDPAU)",
    r"(?:\[Vulkan Loader\] )?(?:ERROR|WARNING|INFO)(?: \| \w+)*: +(?:\[Loader Message\] |loader_)",
    r"\[Vulkan Loader\] |\[Gamescope WSI\] (?!Application info|Executable|.*Name:)",
    r"(?:vulkan: )?(?:drm[A-Z]|gbm_|egl[A-Z]|glX[A-Z]|vk[A-Z])\w+(?:\(\))?:? "
    r"(?:[Ff]ailed|error|returned)",
    r"NVIDIA: (?:[Ff]ailed|[Cc]ould not|API mismatch|no NVIDIA)|NVRM: |nvidia-(?:modeset|drm): ",
    r"terminate called after throwing an instance of 'vk::\w+'$|src/nv_gbm\.c:\d+: ",
    # libwayland.
    r"(?:\[[\d:. ]+\] )?(?:(?:wl|xdg|z?wp|z?xdg|zwlr|ext)_\w+[@#]\d+|\[destroyed object\])"
    r": error -?\d+: ",
    r"(?:libwayland: |WL: )?error in client communication \(pid \d+\)$",
    r"(?:Gdk-Message: [\d:.]+ )?Error (?:\d+ \([\w ]+\) dispatching to Wayland display\.$"
    r"|(?:reading events from|flushing) display: [\w ]+$)",
    r"The Wayland connection (?:broke|experienced a fatal error)|The X11 connection broke",
    # Xlib and xcb.
    r"X Error(?: of failed request)?: +(?:Bad|GLX|\d)|\[xcb\] |Xlib: +extension \"",
    r" +(?:(?:Major|Minor) opcode(?: of failed request)?|(?:Resource id|Value) in failed request"
    r"|Serial number of failed request|Current serial number in output stream): +\d",
    r"XIO: +fatal IO error |X connection to :\d\S* broken| +after \d+ requests \(\d+ known",
    r"qt\.qpa\.xcb: (?:QXcbConnection: )?XCB error: ",
)

# These name only code and never data, so they are kept whatever words they have.
_OF_CRASHES = (
    rf"(?:{_SERVER}: \S+:\d+|[\w.-]+: {_IN_MESA}): .*Assertion [`'‘]",
    r"[\w.-]+: \S*\b(?:xcb_\w+|wayland-(?:client|server|util)|xf86drm\w*)\.c:\d+: .*Assertion ",
    rf"KCrash: (?:Application '{_SERVER}' crashing|Application Name = {_SERVER} )",
    r"(?:Bail out! )?(?:lib)?(?:mutter|Clutter|Cogl|Mtk|St):ERROR:\S+:\d+:",
    r"== Stack trace for context 0x\w+ ==$|Hyprland (?:has crashed|received signal \d)",
    r" +Hyprland Crash Report$",
    r"called `Option::unwrap\(\)` on a `None` value$",
)
# A Rust panic names no program, only a file: smithay's, or one in niri's or COSMIC's own tree.
_PANIC = r"thread '[\w<> -]+' (?:\(\d+\) )?panicked at "
_PANIC_IN_SERVER = (
    rf"{_PANIC}\S*\b(?:smithay(?!-cli)|niri|cosmic-comp|wayland-server|drm|gbm)\b\S*:\d+:$"
)
_PANIC_IN_TREE = (
    rf"{_PANIC}src/(?:backend|layout|render_helpers|handlers|protocols|shell|wayland|xwayland"
    r"|window)[\w/]*\.rs:\d+:\d+:$"
)
_FRAME = (
    r"\s*(?:#\d* +(?:\| |0x[0-9a-f]+ +(?:in |[ib] |<|[\w:]+ \())\S"
    r"|\d+: +(?:0x[0-9a-f]+ - \S|[\w<&]\S*(?:::|_)\S.*$|main$|<unknown>$)"
    r"|at \S+\.(?:rs|c|cpp|S):\d+(?::\d+)?$|\S+\([\w.]*\+0x[0-9a-f]+\) ?\[0x[0-9a-f]+\]$"
    r"|[\w./<*$]*@(?:resource|file):///\S+\.js:\d+:\d+$)"
)
_GRAPHICS_CODE = (
    r"\b(?:lib(?:wlroots|mutter|kwin|weston|aquamarine|gallium|vulkan|drm|gbm|E?GL|nvidia"
    r"|wayland-server)|\w+_dri\.so|(?:smithay|niri|cosmic_comp|KWin|Aquamarine)::|Hyprland\("
    r"|org/gnome/shell/|gnome-shell/extensions/)"
)

# Prefixes that only a display server uses.
_OF_SERVERS = (
    # Xorg and Xwayland.
    rf"(?:{_X_STAMP})?\((?:II|WW|EE|NI|DB|--|\*\*|==|\+\+|!!)\)(?: |$)",
    rf"{_X_STAMP}\t|XWAYLAND: |[Xx]wayland glamor: |glamor: |_XSERVTrans\w+: ",
    # wlroots, and the compositors that log through it. Their other files deal with what users do.
    rf"(?:{_STAMP} (?:- )?)?(?:\[(?:ERROR|INFO|DEBUG)\] )?(?:\[wlr\] |\[(?:libseat|EGL|GLES2)\] "
    r"|\[(?:\.\./)*(?:[\w.-]+/)??(?:backend|render|xwayland|types/(?:output|scene|buffer)"
    r"|sway/(?:desktop/(?:output|render)|config/output|main|server))[\w/-]*\.c:\d+\] )",
    rf"{_CLOCK} \[ERROR\] \[(?:\.\./)*(?:[\w.-]+/)?(?:sway|types|src)/[\w/-]+\.c:\d+\] ",
    rf"{_CLOCK} \[(?:INFO|DEBUG)\] \[(?:\.\./)*(?:[\w.-]+/)?src/(?:output[\w-]*|server)\.c:\d+\] ",
    # Wayfire.
    rf"(?:EE|WW) {_STAMP} - (?:\[[\w./:-]+\] |#\d)",
    rf"(?:II|DD) {_STAMP} - \[[\w./-]*(?:backend/|render|output|main|libseat)[\w./:-]*\] ",
    # mutter and its relatives. Extensions log anything, so only their errors count.
    rf"(?:\*\* )?\({_SERVER}:\d+\): (?!GNOME Shell-W)"
    r"(?:[\w -]+-)?(?:WARNING|CRITICAL|ERROR) \*\*: ",
    r"(?:lib)?(?:mutter|muffin)-(?:WARNING|CRITICAL|ERROR) \*\*: |cosmic-comp exited with ",
    r"(?:lib)?(?:mutter|muffin)-Message: |(?:Window manager|Mutter) (?:warning|error): ",
    # KWin.
    r"kwin_(?:wayland_\w+|scene_\w+|drm|opengl|libkwin\w+|platform_\w+|xwl|core|screencast): ",
    # Hyprland and aquamarine.
    r"\[(?:LOG|WARN|ERR|CRITICAL|TRACE)\] \[AQ\] |[A-Z]+ from aquamarine \]: |(?:ERR|CRIT) \]: ",
    # gamescope.
    r"\[gamescope\] \[\w+\] +(?:drm|vulkan|xwm|wlserver|edid|\w+_backend|liftoff|vblank): ",
    r"(?:\[gamescope\] \[\w+\] +console: )?gamescope version \d|wlserver: \[",
    # smithay's compositors. At lower levels they describe input and windows.
    rf"(?:{_STAMP})? *(?:(?:ERROR|WARN) (?:\w+(?:\{{[^}}]*\}})?: ?){{0,4}}"
    r"(?:niri|cosmic_comp|smithay)(?:::\w+)*"
    r"|(?:INFO|DEBUG) (?:\w+(?:\{[^}]*\})?: ?){0,4}"
    r"(?:niri|(?:niri|cosmic_comp|smithay)::backend(?:::\w+)*)): ",
)

# Weston's and Hyprland's prefixes could be any program's, and the journal strips those of mutter
# and KWin. Such a line is known by how its message begins.
_ANY_PREFIX = (
    rf"(?:{_X_STAMP}|\[{_CLOCK}\] )?"
    r"(?:\[(?:LOG|WARN|ERR|CRITICAL)\] |(?:DEBUG|WARN) \]: |(?:drm|xwm|vulkan): )?"
)
_MESSAGES = (
    # Failures to show a frame.
    r"Pageflip timed out|Page[ -]flip (?:failed|discarded|commit failed)|flip error: ",
    r"Atomic (?:modeset )?(?:commit|test) (?:\(\w+\) )?failed|Presentation failed[!:]",
    r"Failed to (?:post KMS update|commit atomic|(?:page[ -])?flip[: ]|lock front buffer"
    r"|make EGL context|prepare \d-layer flip|initialize (?:glamor|accelerated)"
    r"|create (?:EGL|GBM|gbm))",
    r"atomic: couldn't |repaint-flush failed|queueing pageflip failed|A graphics reset ",
    r"Please report this at https://gitlab\.freedesktop\.org/\S+$",
    # Xorg.
    r"X\.Org X Server \d|X Protocol Version \d|xorg-server \d|Current version of pixman: \d",
    r"Fatal server error:$|(?:ABI|Module) class: X\.Org ",
    # mutter and KWin.
    r"Running GNOME Shell \(using mutter|(?:Added device|Created gbm renderer for) '/dev/dri/",
    r"(?:Boot VGA )?GPU /dev/dri/\w+ selected|Connection to xwayland lost$",
    r"JS ERROR: (?:[\w.]*Error\b|Extension |Exception in |Failed to |Could not )",
    r"No backend specified, automatically|OpenGL (?:vendor|renderer|[\w ]*version) string: ",
    # Weston.
    r"weston \d+\.\d|Loading module '/\S*weston|initializing drm backend$|using /dev/dri/",
    r"DRM: (?:head|supports|does not|output)|E?GL(?:SL)? (?:version|vendor|renderer|ES [\d.]+)\b",
    rf"Output '?{_OUTPUT}|Using (?:GL|Pixman|Vulkan) renderer$|caught signal \d+$|libwayland: ",
    r"failed to (?:create (?:gbm|egl|kms|compositor backend)|initialize egl|get drm_fb)",
    r"fatal: failed to create compositor backend|set mode failed: |xserver (?:crashing|exited)",
    # Hyprland and gamescope.
    r"\[(?:EGL|GL)\] |Renderer: (?:AMD|Mesa|NV|llvmpipe|zink)|Creating the (?:Hypr)?OpenGL",
    r"Assertion failed! |Backtrace:$",
    rf"(?:Monitor|Applying monitor rule for|Added new monitor with name|Connector) {_OUTPUT}",
    r"selecting (?:physical device '|mode \d+x\d|connector \w+-)",
)
_BY_MESSAGE = f"{_ANY_PREFIX}(?:{'|'.join(_MESSAGES)})"

# A panic's message is the one line after it, and has no form of its own.
_ANYTHING = "."
_BACKTRACE = (_FRAME, r"stack backtrace:$|note: run with `RUST_BACKTRACE|Stack trace:$")
# By the form of a line: the further forms that the lines after it can have.
_SEQUELS = {
    _PANIC_IN_SERVER: _ANYTHING,
    _PANIC_IN_TREE: (
        r"assertion (?:failed: |`left \S+ right` failed$)|attempt to [\w ]+ (?:overflow|zero)$"
        r"|index out of bounds: [a-z\d ]+$|called `Result::unwrap\(\)` on an `Err` value: Os \{"
    ),
    # Weston indents by the width of its stamp.
    rf"\[{_CLOCK}\] ": r" {15}\S",
    r".*\b(?:niri|cosmic_comp|smithay)::": r"Caused by:$| +(?:\d: )?.*\(os error \d+\)$",
    r"Hyprland received": (
        r"(?:Version: [0-9a-f]+|Tag: \S+|Date: [\w :]+\d{4}|Flags:|debug|System info:|GPU:"
        r"|os-release:|Plugins:)$|Hyprland seems to be running with plugins|Assertion failed: |\t"
    ),
    r"Backtrace:$|\t#\d* \| ": r"\t\t\S",
}

# Servers also log what people type, run, copy and look at. These words show such a line.
_PERSONAL = re.compile(
    r"(?<![a-z])(?:title|caption|key(?:s|syms?|codes?|bind\w*|board|press\w*)?(?![a-z])"
    r"|exec(?![a-z])|execut(?:e|ing)|spawn(?!ing xwayland)|launch|bindsym"
    r"|commands?(?![a-z]|:? (?:egl|buffer|stream|submission)|_)|clipboard|paste|selection"
    r"|notif(?:ication|y-send)|preedit|text.input|input.method|workspace|password|search"
    r"|screenshot|ipc(?![a-z])|wm_(?:icon_)?name|wm_class|criteria|config error|error on line)"
    r"|\b(?:0x[0-9a-f]{5,8}|w\d+) \(|\bwindow ?[:(\[\"']|window\(|\[window ",
)


@cache
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


def is_of_graphics(line: str) -> bool:
    """Says whether a line may be shown. A journal's message of several lines must be so in full."""
    kept, left_out = graphics_lines(line)
    return bool(kept) and not left_out


def graphics_lines(text: str) -> tuple[str, int]:
    """Gives the lines that may be shown, and the number of other lines that are not blank."""
    kept: list[str] = []
    left_out = 0
    # The forms by which the next line would continue the last one.
    sequels: tuple[str, ...] = ()
    for line in filter(str.strip, text.splitlines()):
        plain = _COLOUR.sub("", line).rstrip()
        head = plain[:_HEAD]
        if _stands_alone(plain):
            sequels = _sequels_of(head)
        elif sequels and _any_of(*sequels).match(head) and not _is_personal_prose(plain):
            sequels = tuple(form for form in sequels if form != _ANYTHING)
        else:
            sequels = ()
            left_out += 1
            continue
        kept.append(line)
    return "\n".join(kept), left_out


def _stands_alone(line: str) -> bool:
    head = line[:_HEAD]
    if _any_of(*_OF_LIBRARIES, *_OF_CRASHES, _PANIC_IN_SERVER, _PANIC_IN_TREE).match(head):
        return True
    if _any_of(_FRAME).match(head) and _any_of(_GRAPHICS_CODE).search(head):
        return True
    is_of_server = _any_of(*_OF_SERVERS, _BY_MESSAGE).match(head)
    return bool(is_of_server) and not _PERSONAL.search(line.lower())


def _is_personal_prose(line: str) -> bool:
    return not _any_of(_FRAME).match(line[:_HEAD]) and bool(_PERSONAL.search(line.lower()))


def _sequels_of(head: str) -> tuple[str, ...]:
    return (*_BACKTRACE, *(then for form, then in _SEQUELS.items() if _any_of(form).match(head)))
