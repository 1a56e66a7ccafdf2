"""Buffers, jobs and frames, with their owners and times. None of it comes from debug strings."""
