"""Reads GPU crash dumps. The daemon never imports any of this."""
