"""Holds what the commands use, apart from the commands themselves."""
