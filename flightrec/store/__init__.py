"""Keeps incidents and what is known of each boot on disk, within limits."""
