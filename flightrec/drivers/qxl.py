"""Describes qxl, the driver of SPICE's virtual GPU."""

from .common.driver import Driver, Fdinfo

DRIVER = Driver("qxl", functions=("qxl_",), fdinfo=Fdinfo.EMPTY)
