"""Finds signals that something went wrong, and groups them into incidents."""
