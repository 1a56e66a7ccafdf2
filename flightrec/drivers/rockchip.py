"""Describes rockchip, the driver of Rockchip's display controllers, VOP and VOP2.

The rules follow rockchip_drm_vop.c, rockchip_drm_vop2.c and rockchip_vop2_reg.c. Rockchip's own
kernels report more kinds of underrun.
"""

from .common.driver import Driver
from .common.rule import CAUSE, display, glitch, glitch_until_repeated

_RULES = (
    # One change of mode can log dozens, so their number proves nothing.
    glitch(r"(POST_BUF|WIN\d|HWC)_EMPTY irq err", failure="fifo-underrun", unprefixed=True),
    glitch("BUS_ERROR irq err", failure="bus-error"),
    glitch_until_repeated("VOP vblank IRQ stuck", failure="vblank-timeout"),
    glitch_until_repeated(
        r"wait (layer cfg|port_mux) done timeout|wait for vp\d+ dsp_hold timeout"
        r"|[\w-]+: timed out waiting for DSP hold",
        failure="update-timeout",
        unprefixed=True,
        repeats=True,
    ),
    display(r"Failed to enable vop \(", CAUSE, "enable-failed"),
)

DRIVER = Driver(
    "rockchip-drm",
    aliases=("rockchip-vop", "rockchip-vop2", "rockchipdrm"),
    is_one_chip=True,
    modules=("rockchipdrm",),
    functions=("rockchip_drm_", "rockchip_gem_", "vop_crtc_", "vop_isr", "vop_plane_", "vop2_"),
    rules=_RULES,
)
