"""Describes qxl, the driver of SPICE's virtual GPU."""

from .common.driver import Driver, Fdinfo

DRIVER = Driver("qxl", fdinfo=Fdinfo.EMPTY)
