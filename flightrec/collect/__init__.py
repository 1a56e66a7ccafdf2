"""Collects the evidence beyond the ring. table.py lists what is collected, and when."""
