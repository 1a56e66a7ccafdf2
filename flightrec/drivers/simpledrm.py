"""Describes simpledrm, the driver of the firmware's framebuffer."""

from .common.driver import Driver, Fdinfo

DRIVER = Driver(
    "simple-framebuffer", modules=("simpledrm",), functions=("simpledrm_",), fdinfo=Fdinfo.EMPTY
)
