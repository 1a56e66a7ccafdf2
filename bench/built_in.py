"""Measures what a debug message costs with DRM built in."""

from contextlib import closing

from tests.helpers.vm.guest import Guest

from .message_cost import added_to_an_ioctl, show_instructions


def run(figures):
    figures.heading(
        "Guest instructions for one message with DRM built in (Debian unstable's Linux)"
    )
    with closing(Guest("built-in-drm", count_instructions=True)) as guest:
        guest.install_wheel()
        show_instructions(figures, added_to_an_ioctl(guest))
