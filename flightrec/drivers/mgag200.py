"""Describes mgag200, the driver of Matrox's server displays."""

from .common.driver import Driver, Fdinfo

DRIVER = Driver("mgag200", functions=("mgag200_",), fdinfo=Fdinfo.EMPTY)
