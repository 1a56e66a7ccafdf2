"""Describes vboxvideo, the driver of VirtualBox's display."""

from .common.driver import Driver

DRIVER = Driver("vboxvideo", functions=("vbox_",))
