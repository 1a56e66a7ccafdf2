"""Holds the kprobes on DRM's functions, their loader, and the reader of what they record."""
