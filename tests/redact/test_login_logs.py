"""The lines are made up, in the forms that these programs use, and model-labelled."""

import time

import pytest

from flightrec.redact.login_logs import graphics_lines, is_of_graphics

GRAPHICS = """\
01:14:22.310 [ERROR] [wlr] [backend/drm/atomic.c:79] connector DP-2: Atomic commit failed: Busy
\x1b[1;31m00:00:01.310 [ERROR] [sway/desktop/output.c:300] Page-flip failed on output DP-2\x1b[0m
00:00:00.002 [INFO] [sway/main.c:338] Sway version 1.10
00:00:04.100 [ERROR] [../src/output.c:120] Failed to commit frame
00:00:00.200 [ERROR] [wlr] [EGL] command: eglCreateImageKHR, error: EGL_BAD_ALLOC (0x3003)
sway: ../types/wlr_keyboard.c:61: wlr_keyboard_finish: Assertion `n == 0' failed.
EE 03-02-26 08:59:18.720 - [src/main.cpp:134] Fatal error: Segmentation fault
II 03-02-26 08:59:18.720 - [backend/drm/drm.c:944] connector DP-1: Modesetting with 1920x1080
(gnome-shell:2871): mutter-WARNING **: 07:55:10.001: Failed to allocate onscreen framebuffer
Failed to post KMS update: drmModeAtomicCommit: Invalid argument
#3   0x7f31c2a4b1e0 in meta_kms_update_free () at /usr/lib/libmutter-16.so.0
kwin_wayland_drm: Pageflip timed out! This is a bug in the amdgpu kernel driver
kwin_scene_opengl: A graphics reset not attributable to the current GL context occurred.
KCrash: Application 'kwin_wayland' crashing... crashRecursionCounter = 2
[10:02:11.431] atomic: couldn't commit new state: Invalid argument
[10:02:11.431] Output 'eDP-1' enabled with head(s) eDP-1
ERR from aquamarine ]: drm: Cannot commit when a page-flip is awaiting
[ERR] [AQ] atomic drm request: failed to commit: Invalid argument
[    31.207] (EE) modeset(0): Failed to set CTM property: -13
(EE) 0: /usr/lib/xorg/Xorg (OsLookupColor+0x139) [0x55d0c1a2b3c9]
(WW) NVIDIA(0): WAIT (2, 8, 0x8000, 0x0000a1b0, 0x0000a1b8)
[gamescope] [Error] drm: flip error: Invalid argument
2026-10-08T07:55:02.104211Z  WARN niri::backend::tty: error queueing frame: (os error 22)
2026-10-08T07:55:02.104211Z  INFO drm_atomic: smithay::backend::drm::surface::atomic: Setting mode
thread 'main' panicked at src/layout/mod.rs:1412:33:
radv/amdgpu: The CS has been cancelled because the context is lost. This context is innocent.
amdgpu: The CS has been rejected, see dmesg for more information (-22).
MESA: error: ZINK: vkQueueSubmit failed (VK_ERROR_DEVICE_LOST)
iris: Failed to submit batchbuffer: Input/output error
../src/intel/vulkan/anv_queue.c:90: GPU hung on one of our command buffers (VK_ERROR_DEVICE_LOST)
game: ../src/gallium/drivers/iris/iris_batch.c:80: submit: Assertion `bo' failed.
libEGL warning: egl: failed to create dri2 screen
libva error: /usr/lib/dri/iHD_drv_video.so init failed
wl_surface#31: error 2: buffer size is not a multiple of the scale
X Error of failed request:  BadMatch (invalid parameter attributes)
  Major opcode of failed request:  152 (GLX)
[xcb] Unknown sequence number while processing queue
""".splitlines()

PRIVATE = """\
my mesa GPU keeps crashing, call me tonight
Mesa: are we still on for dinner?
iris: the biopsy failed to show anything
<bob> radv: is that the driver you use?
qml: searching for "kwin_wayland_drm: divorce lawyer"
js: Page flip failed in my diary
(nautilus:412): Gtk-WARNING **: 10:00:00.000: could not open tax return
[4412:4412:0101/100000.1:INFO:CONSOLE(1)] "MESA: error: hello", source: chat.js (1)
[1653999.760] wl_keyboard#14.key(812, 1044, 30, 1)
[1653999.760]  -> xdg_toplevel@31.set_title("Inbox")
2026-10-08T07:55:02.104211Z  WARN chat::net: could not send "see you at the GPU meetup"
2026-10-08T07:55:02.104211Z  WARN chat: said niri::backend: hello
2026-10-08T07:55:02.104211Z  WARN smithay_clipboard::worker: lost "see you"
[10:02:11.431] Alice: is the GPU here yet?
[LOG] asked about mesa prices
[ERR] could not send "see you"
thread 'main' panicked at 'no contact named Alice', src/main.rs:4:5
#1 fan of mesa
00:00:09.100 [INFO] [sway/commands.c:261] Handling command 'exec mpv holiday'
00:00:09.100 [DEBUG] [sway/tree/view.c:700] Selected 3: divorce
00:00:09.100 [DEBUG] [wlr] [xwayland/xwm.c:700] new surface, title: Inbox
00:00:09.100 [ERROR] [swaybar/status_line.c:40] now playing: something
00:00:09.100 [DEBUG] [../src/action.c:90] Handling action 3: mpv holiday
00:00:09.100 [DEBUG] [wlr] [xwayland/xwm.c:564] XCB_ATOM_WM_NAME: Inbox
(gnome-shell:12): GNOME Shell-WARNING **: 10:00:00.000: an extension saw "meet me at eight"
anv: lunch at noon?
[LOG] Executing mpv holiday
ERR ]: [Window 55d0c1a2: title: "Inbox"] has no surface
kwin_core: Failed to focus KWin::X11Window(0x55d0, caption="Inbox")
kwin_scripting: my script saw Inbox
GNOME Shell-Message: 10:00:00.000: copied hunter2
Window manager warning: Buggy client sent a timestamp of 0 for 0x1a00003 (Inbox)
2026-10-08T07:55:02.104211Z  WARN niri::utils::spawning: error spawning "mpv holiday"
2026-10-08T07:55:02.104211Z DEBUG niri::input: pressed a
dbus-update-activation-environment: setting MESA_DEBUG=1
""".splitlines()


@pytest.mark.parametrize("line", GRAPHICS)
def test_a_line_of_a_server_or_a_library_is_kept(line):
    assert is_of_graphics(line)


@pytest.mark.parametrize("line", PRIVATE)
def test_another_line_is_left_out_wherever_it_stands(line):
    assert not is_of_graphics(line)
    for before in GRAPHICS:
        assert graphics_lines(f"{before}\n\n{line}\n") == (before, 1)
        assert not is_of_graphics(f"{before}\r{line}")


@pytest.mark.parametrize(
    "block",
    [
        "thread 'main' panicked at /build/smithay-0.7/src/backend/drm/mod.rs:37:50:\n"
        "the surface has no plane\nstack backtrace:\n   0: rust_begin_unwind\n"
        "             at /rustc/library/std/src/panicking.rs:695:5\n   1: core::panicking::panic",
        "[10:02:11.431] EGL version: 1.5\n               context priority: yes",
        "Hyprland received signal 11(SEGV)\nTag: v0.51.1\nGPU:\n\t00:02.0 VGA\nBacktrace:\n"
        "\t# | Hyprland(_Z12getBacktracev+0x61) [0x5f80370ed4c1]\n\t\tgetBacktrace()\n\t\t??:?",
    ],
)
def test_lines_that_continue_a_servers_are_kept_only_after_it(block):
    assert graphics_lines(f"{block}\nsee you at eight") == (block, 1)
    assert not is_of_graphics(block.splitlines()[-1])


def test_a_blank_line_is_neither_kept_nor_counted():
    assert graphics_lines("\n  \n") == ("", 0)
    assert not is_of_graphics("")


@pytest.mark.parametrize(
    "start", ["", "(EE) ", "WARN ", "sway: ", "1: a", "00:00:00.000 [ERROR] ["]
)
@pytest.mark.parametrize("piece", ["a", " ", "a:", "../", "a_", "\x1b[1", "launch", "launch/"])
def test_a_hostile_line_takes_little_time(start, piece):
    began = time.process_time()
    graphics_lines(start + piece * 100_000 + " x")
    assert time.process_time() - began < 2
