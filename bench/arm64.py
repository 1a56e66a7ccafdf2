"""Measures what a debug message costs on arm64."""

from contextlib import closing

from tests.helpers.vm.guest import Guest

from .message_cost import added_to_an_ioctl, show_instructions


def run(figures):
    figures.heading("Guest instructions for one message on arm64 (Linux 6.12)")
    with closing(Guest("6.12-arm64", count_instructions=True)) as guest:
        guest.install_wheel()
        show_instructions(figures, added_to_an_ioctl(guest))
