"""Describes stm, the driver of ST's displays."""

from .common.driver import Driver

DRIVER = Driver(
    "stm32-display", modules=("stm_drm",), functions=("ltdc_",), has_safe_state_hooks=False
)
