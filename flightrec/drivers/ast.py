"""Describes ast, the driver of ASPEED's server displays."""

from .common.driver import Driver, Fdinfo

DRIVER = Driver("ast", functions=("ast_",), fdinfo=Fdinfo.EMPTY)
