"""Logs and decodes Intel GPU commands, state and shaders. The daemon never imports any of this.

A generation is written times ten, as Mesa does: 75 is Haswell and 125 is DG2.
"""
