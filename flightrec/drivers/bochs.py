"""Describes bochs, the driver of QEMU's standard VGA."""

from .common.driver import Driver, Fdinfo

DRIVER = Driver(
    "bochs-drm", modules=("bochs", "bochs_drm"), functions=("bochs_",), fdinfo=Fdinfo.EMPTY
)
