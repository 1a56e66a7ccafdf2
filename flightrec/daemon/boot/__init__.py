"""Keeps the record of this boot, and settles the earlier boots. boot.py is the way in."""
