"""Serves the control socket, and decides who may do what through it."""
